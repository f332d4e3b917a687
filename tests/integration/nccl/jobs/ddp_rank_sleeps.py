"""One rank of a DDP job sleeps. Its peer queues several more steps before it stops."""

import gpu
import rankwatch
from trainers import *

CASE = {
    "ranks": 2,
    "alerts": [{"kind": "rank_stalled", "culprits": [1], "says": ["sleeping"], "within_s": 15}],
}

rankwatch.watch()
rank = gpu.join_group()
for index in steps(ddp(), 100):
    if (rank, index) == (1, 23):
        mark()
        time.sleep(300)  # @line
