"""One rank names itself as the source of a broadcast."""

import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [{"kind": "collective_mismatch", "culprits": [2], "says": ["root"], "within_s": 5}],
}

rankwatch.watch()
rank = join_group()
train(10)
mark()
dist.broadcast(torch.zeros(8), src=2 if rank == 2 else 0)  # @line
dist.barrier()
