"""One GPU is slow, in a step whose CPU reads a tensor before the collective."""

import gpu
import rankwatch
from trainers import *

CASE = {
    "ranks": 3,
    "alerts": [{"kind": "straggler", "culprits": [1], "says": ["GPU"], "within_s": 30}],
}

rankwatch.watch()
rank, tensor = gpu.join_group(), torch.ones(4)
mark()
for _ in range(1000):
    gpu.compute(0.7 if rank == 1 else 0.3)
    gpu.synchronize()
    dist.all_reduce(tensor)
    gpu.synchronize()
    dist.barrier()
    rankwatch.step()
