"""Rank 0 stays to upload for 13 s after the others have left."""

import rankwatch
from kit import *

CASE = {"ranks": 3, "alerts": []}

rankwatch.watch()
rank = join_group()
train(20)
dist.destroy_process_group()
time.sleep(13 if rank == 0 else rank)
