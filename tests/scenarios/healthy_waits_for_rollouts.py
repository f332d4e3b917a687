"""In each round rank 0 waits for a service, once for longer than a stall, and then broadcasts."""

import threading

import rankwatch
from kit import *

CASE = {"ranks": 2, "alerts": []}

rankwatch.watch()


def ask_for_rollouts(seconds):
    return threading.Event().wait(seconds)


rank = join_group()
model, optimizer = ddp_model()
batches = iter(toy_loader(100))
for seconds in (5, 2, 2, 2, 12):
    rollouts = [ask_for_rollouts(seconds) if rank == 0 else None]
    dist.broadcast_object_list(rollouts, src=0)
    for _ in range(8):
        train_step(model, optimizer, next(batches))
dist.destroy_process_group()
