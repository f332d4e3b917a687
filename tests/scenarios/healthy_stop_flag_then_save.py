"""Unequal loaders end by a shared flag, and then the shortest rank saves."""

import rankwatch
from kit import *

CASE = {"ranks": 3, "alerts": []}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
batches = iter(toy_loader(50 + 10 * rank))
while True:
    batch = next(batches, None)
    done = torch.tensor(int(batch is None))
    dist.all_reduce(done, op=dist.ReduceOp.MAX)
    if done:
        break
    train_step(model, optimizer, batch)
if rank == 0:
    work_for(6)
dist.barrier()
