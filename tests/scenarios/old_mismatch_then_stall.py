"""An early reduction differs and hangs nothing. It must not hide the stall that comes later."""

import threading

import rankwatch
from kit import *

CASE = {
    "ranks": 2,
    "alerts": [
        {"kind": "collective_mismatch", "since": "start", "within_s": 8},
        {"kind": "rank_stalled", "culprits": [0], "within_s": 15},
    ],
}

rankwatch.watch()
rank = join_group()
mark("start")
dist.all_reduce(torch.ones(2), op=dist.ReduceOp.MAX if rank else dist.ReduceOp.SUM)
model, optimizer = ddp_model()
for index, batch in enumerate(toy_loader(400)):
    if (rank, index) == (0, 160):
        mark()
        threading.Event().wait()  # @line
    train_step(model, optimizer, batch)
