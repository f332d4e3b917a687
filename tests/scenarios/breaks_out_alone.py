"""One rank leaves the loop on its own metric, and goes on to the barrier."""

import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [
        {"kind": "collective_mismatch", "culprits": [1], "says": ["barrier"], "within_s": 5}
    ],
}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
for index, batch in enumerate(toy_loader(100)):
    train_step(model, optimizer, batch)
    if rank == 1 and index == 30:
        mark()
        break
dist.barrier()  # @line
