"""One GPU is slow, behind a CPU that runs ahead. Only timing shows that."""

import gpu
import rankwatch
from trainers import *

CASE = {
    "ranks": 3,
    "env": {"TORCH_NCCL_ENABLE_TIMING": "1"},
    "alerts": [{"kind": "straggler", "culprits": [1], "says": ["GPU"], "within_s": 45}],
}

rankwatch.watch()
rank = gpu.join_group()
mark()
for _ in steps(ddp(), 1000):
    gpu.compute(0.073 if rank == 1 else 0)
