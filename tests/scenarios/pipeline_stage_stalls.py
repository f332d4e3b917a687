"""The middle stage of a pipeline blocks on a lock."""

import threading

import rankwatch
from kit import *

CASE = {"ranks": 3, "alerts": [{"kind": "rank_stalled", "culprits": [1], "within_s": 15}]}

rankwatch.watch()
rank = join_group()
activation = torch.ones(8)
for index in range(200):
    if rank > 0:
        dist.recv(activation, rank - 1)
    time.sleep(STEP_S)
    if rank == 1 and index == 30:
        mark()
        threading.Event().wait()  # @line
    if rank < 2:
        dist.send(activation, rank + 1)
