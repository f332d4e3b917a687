"""Of two ranks one skips a batch, and so reaches the barrier first."""

import rankwatch
from kit import *

CASE = {
    "ranks": 2,
    "alerts": [
        {"kind": "out_of_step", "culprits": [0], "since": "skip", "within_s": 5},
        {
            "kind": "collective_mismatch",
            "culprits": [0],
            "says": ["skipped batch 21"],
            "within_s": 5,
        },
    ],
}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
for index, batch in enumerate(toy_loader(100)):
    if rank == 0 and index == 20:
        mark("skip")
        continue
    train_step(model, optimizer, batch)
mark()
dist.barrier()
