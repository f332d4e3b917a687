"""One rank reduces float64 where the others reduce float32."""

import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [
        {
            "kind": "collective_mismatch",
            "culprits": [1],
            "says": ["float64", "float32"],
            "within_s": 5,
        }
    ],
}

rankwatch.watch()
rank = join_group()
train(20)
mark()
dist.all_reduce(torch.zeros(1024, dtype=torch.float64 if rank == 1 else torch.float32))
dist.barrier()
