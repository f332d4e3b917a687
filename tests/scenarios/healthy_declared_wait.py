"""Rank 0 idles for 14 s, and has said so."""

import rankwatch
from kit import *

CASE = {"ranks": 3, "alerts": []}

rankwatch.watch()
rank = join_group()
train(10)
if rank == 0:
    with rankwatch.phase("upload", expect_s=60):
        time.sleep(14)
dist.barrier()
