"""A prefetching thread raises, so the loop waits on its queue for good."""

import queue
import threading

import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [{"kind": "rank_stalled", "culprits": [2], "says": ["KeyError"], "within_s": 15}],
}

rankwatch.watch()


def prefetch():
    for index, batch in enumerate(toy_loader(100)):
        if rank == 2 and index == 30:
            mark()
            raise KeyError("label")
        batches.put(batch)


rank = join_group()
model, optimizer = ddp_model()
batches = queue.Queue(2)
threading.Thread(target=prefetch, daemon=True).start()
for _ in range(100):
    train_step(model, optimizer, batches.get())  # @line
