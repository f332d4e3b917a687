"""Native code blocks without releasing the GIL."""

import ctypes

import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [{"kind": "rank_stalled", "cause": "holds_gil", "culprits": [1], "within_s": 15}],
}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
for index, batch in enumerate(toy_loader(100)):
    if rank == 1 and index == 20:
        mark()
        ctypes.PyDLL(None).sleep(600)  # @line
    train_step(model, optimizer, batch)
