"""One rank's backward pass is slow, so that all leave backward() together."""

import rankwatch
from kit import *

CASE = {
    "ranks": 4,
    "alerts": [{"kind": "straggler", "culprits": [3], "says": ["compute"], "within_s": 15}],
}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
mark()
for batch in toy_loader(1000):
    loss = loss_of(model, batch)
    if rank == 3:
        loss.register_hook(lambda _: time.sleep(0.04))
    loss.backward()
    optimizer.step()
