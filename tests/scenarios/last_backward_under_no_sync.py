"""The accumulation is off by one, so each step ends under no_sync."""

from contextlib import nullcontext

import rankwatch
from kit import *

CASE = {
    "ranks": 2,
    "alerts": [{"kind": "not_syncing", "culprits": [0, 1], "says": ["no_sync"], "within_s": 15}],
}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
mark()
for index, batch in enumerate(toy_loader(800)):
    with nullcontext() if index % 4 == 0 else model.no_sync():
        loss = loss_of(model, batch)
        loss.backward()
    if index % 4 == 3:
        dist.all_reduce(loss.detach())
        optimizer.step()  # @line
        optimizer.zero_grad()
