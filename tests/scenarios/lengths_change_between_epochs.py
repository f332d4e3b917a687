"""The data is filtered anew each epoch, and in the third the shards differ."""

import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [
        {
            "kind": "uneven_loaders",
            "culprits": [0],
            "says": ["70", "80"],
            "since": "start",
            "within_s": 5,
        },
        {"kind": "rank_exhausted", "culprits": [0], "says": ["70", "epoch 2"], "within_s": 5},
    ],
}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
for epoch in range(4):
    if epoch == 2:
        mark("start")
    for batch in toy_loader(20 if epoch < 2 else 70 if rank == 0 else 80):
        train_step(model, optimizer, batch)
    if epoch == 2:
        mark()
    dist.barrier()
