"""A kernel hangs on one GPU, and the recorder shows which operations have begun."""

import gpu
import rankwatch
from trainers import *

CASE = {
    "ranks": 2,
    "env": {"TORCH_NCCL_DESYNC_DEBUG": "1"},
    "alerts": [
        {"kind": "rank_stalled", "culprits": [1], "says": ["has not begun"], "within_s": 15}
    ],
}

rankwatch.watch()
rank = gpu.join_group()
for index in steps(ddp(), 100):
    if (rank, index) == (1, 23):
        mark()
        gpu.stop()
