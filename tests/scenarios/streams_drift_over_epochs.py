"""Streams of 40 and 50 batches, for many epochs. The hang at the end is plain after the first."""

import rankwatch
from kit import *

CASE = {
    "ranks": 2,
    "alerts": [
        {
            "kind": "uneven_loaders",
            "culprits": [1],
            "says": ["40", "50"],
            "avoids": ["DistributedSampler"],
            "within_s": 8,
        },
    ],
}

rankwatch.watch()


class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        for _ in range(40 if rank else 50):
            yield torch.randn(BATCH, 8), torch.randn(BATCH, 1)


rank = join_group()
model, optimizer = ddp_model()
for _ in range(20):
    for batch in DataLoader(Stream(), batch_size=None):
        train_step(model, optimizer, batch)
    mark()
dist.barrier()
