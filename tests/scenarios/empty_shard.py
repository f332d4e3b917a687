"""One rank's shard holds no records at all."""

import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [{"kind": "rank_exhausted", "culprits": [1], "says": ["0 batches"], "within_s": 5}],
}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
mark()
for batch in toy_stream(0 if rank == 1 else 50):
    train_step(model, optimizer, batch)
dist.barrier()  # @line
