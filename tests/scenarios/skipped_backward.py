"""One rank drops a backward pass after a caught error, in a loop that also logs and accumulates."""

import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [{"kind": "out_of_step", "culprits": [2], "says": ["42"], "within_s": 5}],
}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
for index, batch in enumerate(toy_loader(400)):
    if index % 2 == 0:
        with model.no_sync():
            loss_of(model, batch).backward()
        continue
    if rank == 2 and index == 41:
        mark()
        continue
    train_step(model, optimizer, batch)
