"""Rank 0 stops early, destroys the group and goes on to save."""

import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [
        {"kind": "rank_gone", "culprits": [0], "says": ["destroy_process_group"], "within_s": 5}
    ],
}

rankwatch.watch()
rank = join_group()
for index, (inputs, _) in enumerate(toy_loader(100)):
    if rank == 0 and index == 30:
        mark()
        break
    time.sleep(STEP_S)
    dist.all_reduce(inputs)
dist.destroy_process_group()
work_for(30)
