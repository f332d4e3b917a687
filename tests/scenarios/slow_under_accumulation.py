"""Two of four ranks are slow, in a job that accumulates gradients."""

import rankwatch
from kit import *

CASE = {
    "ranks": 4,
    "alerts": [{"kind": "straggler", "culprits": [1, 2], "says": ["compute"], "within_s": 15}],
}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
mark()
for index, batch in enumerate(toy_loader(2000)):
    time.sleep(0.06 * (rank in (1, 2)))
    if index % 4 == 3:
        train_step(model, optimizer, batch)
    else:
        with model.no_sync():
            loss_of(model, batch).backward()
