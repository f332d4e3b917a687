"""Two workers, one batch apart: one waits in the closing barrier, one for its gradients."""

import rankwatch
from kit import *

CASE = {
    "ranks": 2,
    "alerts": [
        {
            "kind": "uneven_loaders",
            "culprits": [1],
            "says": ["121", "120"],
            "since": "start",
            "within_s": 5,
        },
        {"kind": "rank_exhausted", "culprits": [1], "says": ["120"], "within_s": 5},
    ],
}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
mark("start")
for batch in toy_loader(121 - rank):
    train_step(model, optimizer, batch)
mark()
dist.barrier()
