"""Training counts steps, and starts each of its unequal loaders again when it ends."""

import rankwatch
from kit import *

CASE = {"ranks": 3, "alerts": []}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()


def forever(loader):
    epoch = 0
    while True:
        # A new order for each epoch.
        epoch += 1
        torch.manual_seed(epoch)
        yield from loader


batches = forever(toy_loader(30 + 7 * rank))
for _ in range(130):
    train_step(model, optimizer, next(batches))
dist.barrier()
