"""Stages arrive in turn at an all-reduce that ends each step."""

import rankwatch
from kit import *

CASE = {"ranks": 3, "alerts": []}

rankwatch.watch()
rank = join_group()
for activation, _ in toy_loader(120):
    if rank > 0:
        dist.recv(activation, src=rank - 1)
    time.sleep(0.035)
    if rank < 2:
        dist.send(activation, dst=rank + 1)
    dist.all_reduce(activation)
