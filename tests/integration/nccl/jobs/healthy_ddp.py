"""Healthy: the CPU is seconds ahead of its device, and then one rank evaluates."""

import gpu
import rankwatch
from trainers import *

CASE = {"ranks": 2, "alerts": []}

rankwatch.watch()
rank, step = gpu.join_group(), ddp()
for index in steps(step, 40):
    if 10 <= index < 20:
        gpu.compute(0.8)
    if (rank, index) == (0, 30):
        work_for(7)
dist.barrier()
