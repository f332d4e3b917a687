"""A declared wait goes on for far longer than was declared."""

import rankwatch
from kit import *

CASE = {
    "ranks": 2,
    "alerts": [
        {"kind": "rank_stalled", "culprits": [0], "says": ["upload", "expected"], "within_s": 15}
    ],
}

rankwatch.watch()
rank = join_group()
if rank == 0:
    mark()
    with rankwatch.phase("upload", expect_s=3):
        time.sleep(600)  # @line
dist.barrier()
