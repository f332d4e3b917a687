"""A while loop without a loader ends when the rank's own budget is spent, on one rank first."""

import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [
        {
            "kind": "collective_mismatch",
            "cause": "left_loop",
            "culprits": [2],
            "avoids": ["model.module", "DistributedSampler"],
            "within_s": 8,
        }
    ],
}

rankwatch.watch()


def train_until(tokens):
    model, optimizer = ddp_model()
    while tokens > 0:
        train_step(model, optimizer, (torch.randn(BATCH, 8), torch.randn(BATCH, 1)))
        tokens -= 130 if rank == 2 else 100
    mark()
    dist.barrier()


rank = join_group()
train_until(4000)
