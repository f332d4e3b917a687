"""One rank of a tensor-parallel job reduces a metric by itself."""

import gpu
import rankwatch
from trainers import *

CASE = {
    "ranks": 4,
    "alerts": [{"kind": "collective_mismatch", "culprits": [0], "says": [], "within_s": 8}],
}

rankwatch.watch()
rank = gpu.join_group()
for index in steps(fsdp_with_tensor_parallelism(1, 4), 100):
    if (rank, index) == (0, 19):
        mark()
        dist.all_reduce(torch.ones(3))  # @line
