"""Every rank gets SIGINT, some of them inside a collective."""

import signal

import rankwatch
from kit import *

CASE = {"ranks": 3, "state": "stopped", "alerts": []}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
signal.signal(signal.SIGINT, signal.default_int_handler)
pids = [None] * 3
dist.all_gather_object(pids, os.getpid())
for index, batch in enumerate(toy_loader(1000)):
    if rank == 2 and index == 30:
        time.sleep(0.3)
        for pid in pids:
            os.kill(pid, signal.SIGINT)
    train_step(model, optimizer, batch)
