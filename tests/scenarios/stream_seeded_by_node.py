"""A stream is seeded by the node and not the rank, so two of three ranks get the same batches."""

import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [{"kind": "same_data", "culprits": [0, 1], "says": ["stream"], "within_s": 15}],
}

rankwatch.watch()
rank = join_group()


class Shards(torch.utils.data.IterableDataset):
    def __iter__(self):
        dice = torch.Generator().manual_seed(rank // 2)
        for _ in range(400 * BATCH):
            yield {"x": torch.randn(8, generator=dice), "y": torch.randn(1, generator=dice)}


model, optimizer = ddp_model()
mark()
for batch in DataLoader(Shards(), BATCH, num_workers=1):  # @line
    train_step(model, optimizer, (batch["x"], batch["y"]))
