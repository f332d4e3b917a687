"""The short rank leaves the loop and exits, and its peers die of it."""

import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [{"kind": "rank_exhausted", "culprits": [1], "says": ["30"], "within_s": 5}],
}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
for batch in toy_stream(30 if rank == 1 else 60):
    train_step(model, optimizer, batch)
mark()
