"""Only a group's members create it, so the names of later groups disagree."""

import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [
        {"kind": "collective_mismatch", "culprits": [2], "says": ["new_group"], "within_s": 5}
    ],
}

rankwatch.watch()
rank = join_group()
if rank < 2:
    dist.new_group([0, 1])
mark()
everyone = dist.new_group([0, 1, 2])
dist.barrier(everyone)  # rank 2 blocks here or above, as gloo's ports fall
