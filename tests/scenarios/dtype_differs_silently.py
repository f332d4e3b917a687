"""int32 meets float32: nothing hangs, and the sum is garbage."""

import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [
        {
            "kind": "collective_mismatch",
            "culprits": [1],
            "says": ["int32", "float32"],
            "within_s": 5,
        }
    ],
}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
mark()
for batch in toy_loader(400):
    train_step(model, optimizer, batch)
    dist.all_reduce(torch.ones(2, dtype=torch.int32 if rank == 1 else torch.float32))  # @line
