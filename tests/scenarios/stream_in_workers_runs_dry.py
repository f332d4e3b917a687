"""A stream that is read by loader workers ends early on two ranks."""

import rankwatch
from kit import *

CASE = {
    "ranks": 4,
    "alerts": [{"kind": "rank_exhausted", "culprits": [1, 3], "says": ["40"], "within_s": 5}],
}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
for batch in DataLoader(Stream(20 if rank % 2 else 30), batch_size=BATCH, num_workers=2):
    train_step(model, optimizer, batch)
mark()
dist.barrier()
