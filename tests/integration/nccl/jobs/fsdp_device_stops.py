"""A kernel hangs on one GPU of four. No other rank may be blamed."""

import gpu
import rankwatch
from trainers import *

CASE = {
    "ranks": 4,
    "alerts": [
        {
            "kind": "comm_stalled",
            "culprits": [],
            "says": ["hung GPU"],
            "avoids": ["TORCH_NCCL_ENABLE_TIMING"],
            "within_s": 15,
        }
    ],
}

rankwatch.watch()
rank = gpu.join_group()
for index in steps(fsdp_with_tensor_parallelism(2, 2), 100):
    if (rank, index) == (2, 13):
        mark()
        gpu.stop()
