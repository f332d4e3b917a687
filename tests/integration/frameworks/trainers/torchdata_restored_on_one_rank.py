"""The loaders are equal, but only rank 1 restores its position."""

import torch.distributed as dist
from kit import BATCH, ddp_model, join_group, mark, toy_data, train_step
from torchdata.stateful_dataloader import StatefulDataLoader

import rankwatch

CASE = {
    "ranks": 2,
    "alerts": [
        {
            "kind": "uneven_loaders",
            "culprits": [1],
            "says": ["80", "90"],
            "since": "start",
            "within_s": 5,
        },
        {"kind": "rank_exhausted", "culprits": [1], "says": ["after 80 batches"], "within_s": 5},
    ],
}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
loader = StatefulDataLoader(toy_data(90), batch_size=BATCH, num_workers=1)
for _ in zip(range(10), loader, strict=False):
    pass
if rank == 1:
    loader.load_state_dict(loader.state_dict())
mark("start")
for batch in loader:
    train_step(model, optimizer, batch)
mark()
dist.barrier()  # @line
