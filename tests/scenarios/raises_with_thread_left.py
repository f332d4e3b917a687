"""A thread that is no daemon keeps the process alive after its exception."""

import threading

import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [
        {"kind": "rank_gone", "culprits": [0], "says": ["OSError", "disk full"], "within_s": 5}
    ],
}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
for index, batch in enumerate(toy_loader(100)):
    if rank == 0 and index == 30:
        threading.Thread(target=threading.Event().wait).start()
        mark()
        raise OSError("disk full")  # @line
    train_step(model, optimizer, batch)
