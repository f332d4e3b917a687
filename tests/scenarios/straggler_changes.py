"""Rank 1 is slow, and then rank 2. These are two incidents, and each keeps its own record."""

import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "runs_on": True,
    "alerts": [
        {"kind": "straggler", "culprits": [1], "since": "first", "within_s": 15},
        {"kind": "straggler", "culprits": [2], "since": "second", "within_s": 20},
    ],
}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
for index, batch in enumerate(toy_loader(400)):
    if index in (0, 80):
        mark("second" if index else "first")
    if (rank == 1 and index < 80) or (rank == 2 and 80 <= index < 170):
        time.sleep(0.2)
    train_step(model, optimizer, batch)
dist.destroy_process_group()
