"""Healthy: making the communicator takes longer than a stall."""

import gpu
import rankwatch
from trainers import *

CASE = {"ranks": 2, "env": {"STANDIN_INIT_S": "9"}, "alerts": []}

rankwatch.watch()
gpu.join_group()
for _ in steps(ddp(), 10):
    pass
dist.barrier()
