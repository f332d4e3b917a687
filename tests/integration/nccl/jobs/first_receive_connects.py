"""NCCL connects inside the first receive from a peer, which never sends."""

import gpu
import rankwatch
from trainers import *

CASE = {
    "ranks": 2,
    "alerts": [{"kind": "rank_stalled", "culprits": [1], "says": ["recv"], "within_s": 15}],
}

rankwatch.watch()
rank, tensor = gpu.join_group(), torch.ones(4)
dist.all_reduce(tensor)
if rank == 1:
    mark()
    time.sleep(300)  # @line
dist.recv(tensor, 1)
