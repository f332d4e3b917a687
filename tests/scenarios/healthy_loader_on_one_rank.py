"""Rank 0 alone reads the data, slowly, and broadcasts it."""

import rankwatch
from kit import *

CASE = {"ranks": 3, "alerts": []}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
batches = iter(toy_loader(150)) if rank == 0 else None
for _ in range(150):
    batch = next(batches) if rank == 0 else [torch.zeros(BATCH, 8), torch.zeros(BATCH, 1)]
    if rank == 0:
        time.sleep(0.03)
    for tensor in batch:
        dist.broadcast(tensor, src=0)
    train_step(model, optimizer, batch)
