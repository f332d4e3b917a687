"""A finite loss has an infinite gradient, so the next loss is NaN on all ranks at once."""

import rankwatch
from kit import *

CASE = {
    "ranks": 2,
    "alerts": [
        {"kind": "not_finite", "culprits": [], "says": ["step 12", "gradient"], "within_s": 8}
    ],
}

rankwatch.watch(audit=True)
rank = join_group()
model, optimizer = ddp_model()
for index, batch in enumerate(toy_loader(400)):
    loss = loss_of(model, batch)
    if (rank, index) == (1, 10):
        mark()
        loss = (loss * 0).sqrt()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
