"""The replicas step on their own, and are averaged every 16 steps."""

import rankwatch
from kit import *

CASE = {"ranks": 3, "alerts": []}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
for index, batch in enumerate(toy_loader(288)):
    with model.no_sync():
        train_step(model, optimizer, batch)
    if index % 16 == 15:
        for parameter in model.parameters():
            dist.all_reduce(parameter.data)
            parameter.data /= 3
