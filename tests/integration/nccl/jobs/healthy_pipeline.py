"""Healthy: a 1F1B pipeline, whose middle stage works for a while."""

import gpu
import rankwatch
from trainers import *

CASE = {"ranks": 3, "alerts": []}

rankwatch.watch()
rank = gpu.join_group()
for index in steps(pipeline(), 30):
    if (rank, index) == (1, 13):
        work_for(7)
dist.barrier()
