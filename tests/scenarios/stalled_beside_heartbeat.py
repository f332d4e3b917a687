"""A rank is stuck on a lock while a side group's heartbeat goes on."""

import threading

import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [{"kind": "rank_stalled", "culprits": [2], "says": ["lock"], "within_s": 15}],
}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
side = dist.new_group()


def beat():
    while True:
        dist.all_reduce(torch.zeros(1), group=side)
        time.sleep(0.3)


threading.Thread(target=beat, daemon=True).start()
lock = threading.Lock()
for index, batch in enumerate(toy_loader(100)):
    if rank == 2 and index == 20:
        mark()
        lock.acquire()
        lock.acquire()  # @line
    train_step(model, optimizer, batch)
