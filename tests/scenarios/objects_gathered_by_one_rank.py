"""A metric gathers Python objects, but only one rank computes it."""

import rankwatch
from kit import *

CASE = {
    "ranks": 4,
    "alerts": [
        {"kind": "collective_mismatch", "culprits": [2], "says": ["all_gather"], "within_s": 5}
    ],
}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
for index, batch in enumerate(toy_loader(100)):
    train_step(model, optimizer, batch)
    if rank == 2 and index == 30:
        mark()
        dist.all_gather_object([None] * 4, {"loss": 0.1})  # @line
