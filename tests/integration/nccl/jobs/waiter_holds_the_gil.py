"""One rank sleeps. One peer waits, and one blocks in a launch that holds the GIL."""

import ctypes

import gpu
import rankwatch
from trainers import *

CASE = {
    "ranks": 3,
    "alerts": [{"kind": "rank_stalled", "culprits": [1], "says": ["GIL"], "within_s": 15}],
}

rankwatch.watch()
rank = gpu.join_group()
for index in steps(ddp(), 100):
    if (rank, index) == (1, 20):
        mark()
        time.sleep(300)  # @line
    if (rank, index) == (0, 22):
        ctypes.PyDLL(None).sleep(300)
