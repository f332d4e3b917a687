"""Two ranks run short, and wait for something that is no collective."""

import rankwatch
from kit import *

CASE = {
    "ranks": 4,
    "alerts": [{"kind": "rank_exhausted", "culprits": [1, 3], "says": ["30"], "within_s": 5}],
}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
for batch in toy_stream(30 if rank % 2 else 40):
    train_step(model, optimizer, batch)
mark()
time.sleep(600)
