"""Each rank collects a large heap at a step of its own."""

import gc

import rankwatch
from kit import *

CASE = {"ranks": 3, "alerts": [{"kind": "straggler", "says": ["garbage"], "within_s": 15}]}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
heap = [[] for _ in range(1_000_000)]
dist.barrier()
mark()
for index, batch in enumerate(toy_loader(1000)):
    if index % 12 == 4 * rank:
        gc.collect()
    train_step(model, optimizer, batch)
