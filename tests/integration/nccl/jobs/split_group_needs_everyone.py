"""One rank never calls split_group."""

import gpu
import rankwatch
from trainers import *

CASE = {
    "ranks": 2,
    "alerts": [{"kind": "rank_stalled", "culprits": [0], "says": ["split_group"], "within_s": 15}],
}

rankwatch.watch()
if gpu.join_group(device_id=torch.device("cpu", 0)) == 0:
    mark()
    time.sleep(300)  # @line
dist.split_group(split_ranks=[[0], [1]])
