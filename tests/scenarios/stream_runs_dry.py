"""An IterableDataset has no length; its records do not divide evenly among the ranks."""

import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [{"kind": "rank_exhausted", "culprits": [2], "says": ["40"], "within_s": 5}],
}

rankwatch.watch()
rank = join_group()


class Records(torch.utils.data.IterableDataset):
    def __iter__(self):
        for _ in range(rank, 3 * 40 * BATCH + 2, 3):
            yield torch.randn(8), torch.randn(1)


model, optimizer = ddp_model()
for batch in DataLoader(Records(), batch_size=BATCH):
    train_step(model, optimizer, batch)
mark()
dist.barrier()
