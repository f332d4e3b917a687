"""Both ranks receive before they send."""

import gpu
import rankwatch
from trainers import *

CASE = {
    "ranks": 2,
    "alerts": [{"kind": "collective_mismatch", "says": ["recv from rank"], "within_s": 8}],
}

rankwatch.watch()
rank, tensor = gpu.join_group(), torch.ones(4)
for index in range(20):
    calls = [dist.send, dist.recv][:: 1 if rank and index < 10 else -1]
    if index == 10:
        mark()
    for call in calls:
        call(tensor, 1 - rank)
gpu.synchronize()
