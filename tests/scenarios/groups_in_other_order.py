"""One rank visits two groups in the opposite order."""

import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [{"kind": "collective_mismatch", "culprits": [2], "says": ["group"], "within_s": 5}],
}

rankwatch.watch()
rank = join_group()
first, second = dist.new_group([0, 1, 2]), dist.new_group([0, 1, 2])
mark()
for group in (second, first) if rank == 2 else (first, second):
    dist.all_reduce(torch.zeros(4), group=group)  # @line
