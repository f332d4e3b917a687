"""A slow rank delays its pair, which delays the others in turn."""

import rankwatch
from kit import *

CASE = {"ranks": 4, "alerts": [{"kind": "straggler", "culprits": [3], "within_s": 15}]}

rankwatch.watch()
rank = join_group()
pairs = [dist.new_group(members) for members in ([0, 1], [2, 3])]
columns = [dist.new_group(members) for members in ([0, 2], [1, 3])]
mark()
for inputs, _ in toy_loader(1000):
    time.sleep(STEP_S * (2 if rank == 3 else 1))
    dist.all_reduce(inputs, group=pairs[rank // 2])
    dist.all_reduce(inputs, group=columns[rank % 2])
