"""Rank 0 writes a checkpoint to a slow disk for 14 s, and then briefly after each epoch."""

import rankwatch
from kit import *

CASE = {"ranks": 3, "alerts": []}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
for epoch in range(8):
    for batch in toy_loader(20):
        train_step(model, optimizer, batch)
    if rank == 0:
        with open("checkpoint", "wb", buffering=0) as file:
            for _ in range(5 if epoch else 140):
                file.write(bytes(50_000))
                time.sleep(0.1)
    dist.barrier()
