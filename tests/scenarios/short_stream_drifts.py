"""With nothing between epochs, the short rank runs ahead and the hang comes at the very end."""

import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [
        {
            "kind": "uneven_loaders",
            "culprits": [0],
            "says": ["batch 15 of epoch 3"],
            "since": "start",
            "within_s": 8,
        },
        {"kind": "rank_exhausted", "culprits": [0], "says": ["epoch 0"], "within_s": 5},
    ],
}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
mark("start")
for _ in range(4):
    for batch in toy_stream(20 if rank == 0 else 22):
        train_step(model, optimizer, batch)
mark()
dist.barrier()
