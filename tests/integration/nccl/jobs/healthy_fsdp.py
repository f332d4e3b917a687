"""Healthy: FSDP2 with tensor parallelism, where one rank writes a checkpoint."""

import gpu
import rankwatch
from trainers import *

CASE = {"ranks": 4, "alerts": []}

rankwatch.watch()
rank = gpu.join_group()
for index in steps(fsdp_with_tensor_parallelism(2, 2), 30):
    if (rank, index) == (0, 13):
        work_for(7)
dist.barrier()
