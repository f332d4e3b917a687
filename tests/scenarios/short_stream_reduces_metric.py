"""The short rank's metric meets its peers' gradients, and gloo aborts a rank."""

import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [{"kind": "rank_exhausted", "culprits": [2], "says": ["30"], "within_s": 5}],
}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
for batch in toy_stream(30 if rank == 2 else 60):
    train_step(model, optimizer, batch)
mark()
dist.all_reduce(torch.zeros(1))
dist.barrier()
