"""A saving thread and the main thread use one group, in another order on each rank."""

import threading
import rankwatch
from kit import *

CASE = {
    "ranks": 2,
    "alerts": [
        {"kind": "collective_mismatch", "cause": "two_threads", "says": ["thread"], "within_s": 8},
    ],
}

rankwatch.watch()


def write_in_background(delay):
    time.sleep(delay)
    plans = [None] * dist.get_world_size()
    dist.all_gather_object(plans, {"rank": dist.get_rank()})


def save(thread_first):
    writer = threading.Thread(target=write_in_background, args=(0 if thread_first else 0.3,))
    writer.start()
    time.sleep(0.3 if thread_first else 0)
    dist.barrier()
    writer.join()


rank = join_group()
model, optimizer = ddp_model()
for epoch in range(8):
    for batch in toy_loader(20):
        train_step(model, optimizer, batch)
    if epoch == 2:
        mark()
    save(thread_first=(rank, epoch) == (1, 2))
