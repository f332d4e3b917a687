"""Rank 0 gathers results after the others have finished."""

import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [
        {"kind": "collective_mismatch", "culprits": [0], "says": ["all_reduce"], "within_s": 5}
    ],
}

rankwatch.watch()
rank = join_group()
train(20)
if rank == 0:
    mark()
    dist.all_reduce(torch.zeros(3))  # @line
