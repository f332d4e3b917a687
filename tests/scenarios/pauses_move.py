"""Each rank pauses at a step of its own."""

import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [{"kind": "straggler", "culprits": [0, 1, 2], "says": ["pauses"], "within_s": 15}],
}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
mark()
for index, batch in enumerate(toy_loader(1000)):
    if index % 15 == 5 * rank:
        time.sleep(0.3)
    train_step(model, optimizer, batch)
