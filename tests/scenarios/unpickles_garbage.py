"""One rank's extra broadcast pairs with its peer's broadcast of objects, which chokes on it."""

import rankwatch
from kit import *

CASE = {
    "ranks": 2,
    "alerts": [{"kind": "collective_mismatch", "says": ["broadcast", "raised"], "within_s": 8}],
}

rankwatch.watch()
rank = join_group()
for step in range(100):
    time.sleep(STEP_S)
    if (rank, step) == (0, 30):
        mark()
        dist.broadcast(torch.tensor([-5]), 0)
    settings = [{"step": step}]
    dist.broadcast_object_list(settings, 0)
