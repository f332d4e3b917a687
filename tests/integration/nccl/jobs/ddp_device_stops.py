"""A kernel hangs on one GPU, and nothing shows which operations have begun."""

import gpu
import rankwatch
from trainers import *

CASE = {
    "ranks": 2,
    "alerts": [
        {
            "kind": "comm_stalled",
            "culprits": [],
            "says": ["hung GPU"],
            "avoids": ["P2P"],
            "within_s": 15,
        }
    ],
}

rankwatch.watch()
rank = gpu.join_group()
for index in steps(ddp(), 100):
    if (rank, index) == (1, 23):
        mark()
        gpu.stop()
