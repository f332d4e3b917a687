"""One rank gives the same new_group call other members."""

import rankwatch
from kit import *

CASE = {
    "ranks": 4,
    "alerts": [
        {"kind": "collective_mismatch", "culprits": [3], "says": ["new_group"], "within_s": 5}
    ],
}

rankwatch.watch()
rank = join_group()
mark()
group = dist.new_group([0, 1, 2, 3] if rank == 3 else [0, 1, 2])
dist.all_reduce(torch.ones(1), group=group)  # rank 3 blocks here or above, as gloo's ports fall
work_for(20)
