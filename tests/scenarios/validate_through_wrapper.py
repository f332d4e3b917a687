"""Rank 0 validates alone through the DDP wrapper, whose forward broadcasts buffers."""

import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [
        {
            "kind": "collective_mismatch",
            "cause": "extra_operation",
            "culprits": [0],
            "says": ["broadcast", "barrier", "model.module"],
            "within_s": 5,
        }
    ],
}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model(batch_norm=True)
for batch in toy_loader(30):
    train_step(model, optimizer, batch)
if rank == 0:
    model.eval()
    mark()
    with torch.no_grad():
        for inputs, _ in toy_loader(10):
            model(inputs)  # @line
dist.barrier()
