"""Rank 0 waits for its peer inside the filelock package's lock, which only polls."""

from filelock import FileLock

import rankwatch
from kit import *

CASE = {
    "ranks": 2,
    "alerts": [
        {
            "kind": "rank_stalled",
            "cause": "file_lock",
            "culprits": [1],
            "says": ["cache.lock", "held by rank 0"],
            "within_s": 15,
        }
    ],
}

rankwatch.watch()
rank = join_group()
if rank == 1:
    dist.barrier()
    mark()
with FileLock("cache.lock"):  # @line
    for _ in range(2):
        dist.barrier()
