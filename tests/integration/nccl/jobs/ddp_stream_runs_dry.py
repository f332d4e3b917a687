"""One rank's data ends early. Its peer runs ahead, and stops when it reads the loss."""

import gpu
import rankwatch
from trainers import *

CASE = {
    "ranks": 2,
    "alerts": [{"kind": "rank_exhausted", "culprits": [1], "says": [], "within_s": 8}],
}

rankwatch.watch()
rank, step = gpu.join_group(), ddp()
for index, (inputs, _) in enumerate(toy_stream(23 if rank else 60)):
    step(inputs)
    if index % 10 == 9:
        gpu.synchronize()
mark()
dist.barrier()
