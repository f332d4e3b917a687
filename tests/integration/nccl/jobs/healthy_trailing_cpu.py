"""Healthy: one CPU queues each step late, but still long before any GPU needs it."""

import gpu
import rankwatch
from trainers import *

CASE = {"ranks": 2, "alerts": []}

rankwatch.watch()
rank, tensor = gpu.join_group(), torch.ones(4)
for _ in range(45):
    gpu.compute(0.3)
    time.sleep(0.15 * rank)
    dist.all_reduce(tensor)
    gpu.synchronize()
    rankwatch.step()
