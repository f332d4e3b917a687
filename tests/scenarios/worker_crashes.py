"""Native code crashes a loader worker. Memory has nothing to do with it."""

import ctypes

import rankwatch
from kit import *

CASE = {
    "ranks": 2,
    "alerts": [
        {
            "kind": "rank_gone",
            "cause": "worker_killed",
            "culprits": [1],
            "says": ["worker", "SIGSEGV"],
            "avoids": ["memory", "Fix the RuntimeError"],
            "within_s": 10,
        }
    ],
}

rankwatch.watch()


class Frames(torch.utils.data.IterableDataset):
    def __iter__(self):
        for index in range(400):
            if (rank, index) == (1, 100):
                mark()
                ctypes.string_at(0)
            yield torch.randn(8), torch.randn(1)


rank = join_group()
model, optimizer = ddp_model()
for batch in DataLoader(Frames(), batch_size=BATCH, num_workers=1):
    train_step(model, optimizer, batch)
