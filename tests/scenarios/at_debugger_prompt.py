"""A breakpoint was left in."""

import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [{"kind": "rank_stalled", "culprits": [1], "says": ["debugger"], "within_s": 15}],
}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
for index, batch in enumerate(toy_loader(100)):
    if rank == 1 and index == 20:
        mark()
        breakpoint()
    train_step(model, optimizer, batch)
