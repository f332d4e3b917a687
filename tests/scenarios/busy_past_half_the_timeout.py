"""Rank 0 really works, but for longer than its peers will wait."""

import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [
        {"kind": "timeout_near", "culprits": [0], "says": ["work_for", "timeout"], "within_s": 13}
    ],
}

rankwatch.watch()
rank = join_group(timeout_s=20)
dist.barrier()
mark()
if rank == 0:
    work_for(60)
dist.barrier()
