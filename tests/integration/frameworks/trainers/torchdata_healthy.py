"""Loaders of unequal length are restored at points that leave them equally much."""

import torch.distributed as dist
from counts import expect
from kit import BATCH, ddp_model, join_group, toy_data, train_step
from torchdata.stateful_dataloader import StatefulDataLoader

import rankwatch

CASE = {"ranks": 2, "alerts": []}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
data = toy_data(70 + 10 * rank)
loader = StatefulDataLoader(data, batch_size=BATCH)
for _ in zip(range(10 + 10 * rank), loader, strict=False):
    pass
restored = StatefulDataLoader(data, batch_size=BATCH)
restored.load_state_dict(loader.state_dict())
for batch in restored:
    train_step(model, optimizer, batch)
    restored.state_dict()
expect(steps=60, batches=70 + 10 * rank)
dist.destroy_process_group()
