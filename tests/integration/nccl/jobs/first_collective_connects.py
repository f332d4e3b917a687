"""DDP's first collective, which no Python call shows, connects to a rank that never comes."""

import gpu
import rankwatch
from trainers import *

CASE = {
    "ranks": 2,
    "alerts": [{"kind": "rank_stalled", "culprits": [1], "says": ["all_gather"], "within_s": 15}],
}

rankwatch.watch()
rank = gpu.join_group()
dist.barrier()
group = dist.new_group()
if rank == 1:
    mark()
    time.sleep(300)  # @line
DistributedDataParallel(mlp(), process_group=group)
