"""Validation reduces a metric for each batch, and its shards differ by one."""

import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [{"kind": "rank_exhausted", "culprits": [2], "says": ["2 batches"], "within_s": 5}],
}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
for _ in range(2):
    for batch in toy_loader(20):
        train_step(model, optimizer, batch)
    with torch.no_grad():
        for batch in toy_stream(2 if rank == 2 else 3):
            dist.all_reduce(loss_of(model, batch))
    mark()
    dist.barrier()
