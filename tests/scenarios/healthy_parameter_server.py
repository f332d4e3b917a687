"""Rank 0 serves workers that run at their own pace, with loaders of their own lengths."""

import rankwatch
from kit import *

CASE = {"ranks": 3, "alerts": []}

rankwatch.watch()
rank = join_group()
weights = torch.zeros(8)
if rank == 0:
    for _ in range(250 + 120):
        dist.send(weights, dist.recv(weights))
else:
    for _ in toy_loader(250 if rank == 1 else 120):
        time.sleep(STEP_S * rank)
        dist.send(weights, 0)
        dist.recv(weights, 0)
dist.barrier()
