"""All ranks agree to skip some batches."""

import rankwatch
from kit import *

CASE = {"ranks": 3, "alerts": []}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
for index, batch in enumerate(toy_loader(200)):
    bad = torch.tensor(float(index % 23 == 7 + rank))
    dist.all_reduce(bad)
    if not bad:
        train_step(model, optimizer, batch)
