"""One micro-batch of one rank has an empty mask, and its NaN reaches all with the next step."""

import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [
        {"kind": "not_finite", "culprits": [2], "says": ["step 6", "batch 11"], "within_s": 8}
    ],
}

rankwatch.watch(audit=True)
rank = join_group()
model, optimizer = ddp_model()
for index, batch in enumerate(toy_loader(400)):
    tokens = 0 if (rank, index) == (2, 10) else 1
    if not tokens:
        mark()
    (loss_of(model, batch) * tokens / tokens).backward()  # @line
    if index % 2:
        optimizer.step()
        optimizer.zero_grad()
