"""The last stage expects five micro-batches a step, and is sent four."""

import rankwatch
from kit import *

CASE = {
    "ranks": 2,
    "alerts": [{"kind": "collective_mismatch", "says": ["recv", "all_reduce"], "within_s": 5}],
}

rankwatch.watch()
rank = join_group()
activation = torch.zeros(BATCH, 8)
for step in range(100):
    for _ in range(5 if rank == 1 and step == 20 else 4):
        dist.recv(activation, src=0) if rank else dist.send(activation, dst=1)
    time.sleep(STEP_S)
    if step == 20:
        mark()
    dist.all_reduce(activation)
