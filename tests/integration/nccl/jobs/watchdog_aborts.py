"""One rank works past the timeout, and its peer's watchdog aborts that peer."""

import gpu
import rankwatch
from trainers import *

CASE = {
    "ranks": 2,
    "env": {"TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC": "250"},
    "outlasts": [0],
    "alerts": [
        {
            "kind": "timeout_near",
            "culprits": [1],
            "says": ["hit the 8 s timeout"],
            "avoids": ["killed"],
            "within_s": 15,
        }
    ],
}

rankwatch.watch()
rank = gpu.join_group(timeout_s=8)
for index in steps(ddp(), 100):
    if (rank, index) == (1, 23):
        mark()
        work_for(300)
