"""Rank 0 goes first: its barrier pairs with one that the others call from another line."""

import rankwatch
from kit import *

CASE = {"ranks": 3, "alerts": []}

rankwatch.watch()
rank = join_group()
if rank != 0:
    dist.barrier()
work_for(4 if rank == 0 else 0.1)
if rank == 0:
    dist.barrier()
train(20)
