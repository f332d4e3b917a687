"""One rank takes two batches for each exchange, so its loader ends first."""

import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [
        {"kind": "uneven_loaders", "culprits": [1], "since": "start", "within_s": 5},
        {
            "kind": "collective_mismatch",
            "culprits": [1],
            "says": ["barrier", "all_reduce"],
            "within_s": 5,
        },
    ],
}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
mark("start")
for index, batch in enumerate(toy_loader(120)):
    if rank == 1 and index % 2 == 0:
        with model.no_sync():
            loss_of(model, batch).backward()
    else:
        train_step(model, optimizer, batch)
mark()
dist.barrier()
