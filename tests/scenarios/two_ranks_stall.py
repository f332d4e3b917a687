"""Two ranks stall at once, in different ways."""

import socket

import rankwatch
from kit import *

CASE = {"ranks": 4, "alerts": [{"kind": "rank_stalled", "culprits": [1, 3], "within_s": 15}]}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
for index, batch in enumerate(toy_loader(100)):
    if index == 30 and rank == 1:
        mark()
        ours, theirs = socket.socketpair()
        ours.recv(1)
    if index == 30 and rank == 3:
        dist.distributed_c10d._get_default_store().wait(["never set"])
    train_step(model, optimizer, batch)
