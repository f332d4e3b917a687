"""A new group is a split of the world, so it waits for a rank that is not in it."""

import gpu
import rankwatch
from trainers import *

CASE = {
    "ranks": 3,
    "alerts": [{"kind": "rank_stalled", "culprits": [2], "says": ["new_group"], "within_s": 15}],
}

rankwatch.watch()
if gpu.join_group(device_id=torch.device("cpu", 0)) == 2:
    mark()
    time.sleep(300)  # @line
dist.new_group([0, 1])
