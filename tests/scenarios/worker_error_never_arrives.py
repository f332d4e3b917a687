"""A loader worker's batch cannot be pickled, so neither it nor an error reaches the rank."""

import threading

import rankwatch
from kit import *

CASE = {
    "ranks": 2,
    "alerts": [
        {
            "kind": "rank_stalled",
            "cause": "loader",
            "culprits": [1],
            "says": ["TypeError", "cannot pickle"],
            "within_s": 15,
        }
    ],
}

rankwatch.watch()


class Samples(torch.utils.data.IterableDataset):
    def __iter__(self):
        for index in range(100):
            is_odd = (rank, index) == (1, 20)
            if is_odd:
                mark()
            yield torch.randn(BATCH, 8), threading.Lock() if is_odd else torch.randn(BATCH, 1)


rank = join_group()
model, optimizer = ddp_model()
for batch in DataLoader(Samples(), batch_size=None, num_workers=1):
    train_step(model, optimizer, batch)
