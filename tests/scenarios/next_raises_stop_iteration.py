"""A loop that counts steps calls next() on a stream that has ended."""

import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [{"kind": "rank_gone", "culprits": [1], "says": ["StopIteration"], "within_s": 5}],
}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
batches = iter(toy_stream(30 if rank == 1 else 100))
for step in range(100):
    if step == 30:
        mark()
    train_step(model, optimizer, next(batches))  # @line
