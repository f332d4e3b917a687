"""Every tenth batch, one rank's loader takes 3 s to fetch a shard."""

import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [{"kind": "straggler", "culprits": [1], "says": ["data"], "within_s": 30}],
}

rankwatch.watch()


class Shards(torch.utils.data.IterableDataset):
    def __iter__(self):
        for index, batch in enumerate(toy_loader(600)):
            if rank == 1 and index % 10 == 9:
                mark()
                time.sleep(3)
            yield batch


rank = join_group()
model, optimizer = ddp_model()
for batch in DataLoader(Shards(), batch_size=None):
    train_step(model, optimizer, batch)
