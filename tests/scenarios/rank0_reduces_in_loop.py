"""Rank 0's hidden all-reduce meets its peers' gradients, and gloo aborts rank 0."""

import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [
        {"kind": "collective_mismatch", "culprits": [0], "says": ["[1]", "[161]"], "within_s": 5}
    ],
}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
for index, batch in enumerate(toy_loader(100)):
    train_step(model, optimizer, batch)
    if rank == 0 and index == 30:
        mark()
        dist.all_reduce(torch.zeros(1))  # @line
