"""A sharded optimizer, accumulation under no_sync, and a last short step."""

from torch.distributed.optim import ZeroRedundancyOptimizer

import rankwatch
from kit import *

CASE = {"ranks": 3, "alerts": []}

rankwatch.watch()
join_group()
model, _ = ddp_model()
optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.Adam)
for _ in range(5):
    loader = toy_loader(50)
    for index, batch in enumerate(loader):
        if index % 4 == 3 or index == len(loader) - 1:
            train_step(model, optimizer, batch)
        else:
            with model.no_sync():
                loss_of(model, batch).backward()
