"""The shared file system hangs, for every rank in the same batch."""

import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [
        {
            "kind": "rank_stalled",
            "culprits": [0, 1, 2],
            "says": ["every rank", "loader"],
            "within_s": 15,
        }
    ],
}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()


class Remote(torch.utils.data.IterableDataset):
    def __iter__(self):
        yield from Stream(20)
        mark()
        os.read(os.pipe()[0], 1)  # @line


for batch in DataLoader(Remote(), BATCH):
    train_step(model, optimizer, batch)
