"""A side group's barrier stays pending on one rank while all ranks train."""

import threading

import rankwatch
from kit import *

CASE = {"ranks": 3, "alerts": []}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
side = dist.new_group()


def meet():
    for _ in range(10):
        time.sleep(0.1 + 0.1 * rank)
        dist.all_reduce(torch.zeros(1), group=side)
    time.sleep(12 if rank else 0)
    dist.barrier(side)


thread = threading.Thread(target=meet)
thread.start()
for batch in toy_loader(300):
    train_step(model, optimizer, batch)
thread.join()
