"""One rank takes twice as long over its forward pass; the all-reduce hides which."""

import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [{"kind": "straggler", "culprits": [2], "says": ["compute"], "within_s": 15}],
}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
for index, batch in enumerate(toy_loader(1000)):
    if index == 30:
        mark()
    if rank == 2 and index >= 30:
        time.sleep(STEP_S)
    train_step(model, optimizer, batch)
