"""A corrupt sample raises inside a loader worker."""

import rankwatch
from kit import *

CASE = {
    "ranks": 2,
    "alerts": [
        {"kind": "rank_gone", "culprits": [1], "says": ["OSError", "truncated"], "within_s": 5}
    ],
}

rankwatch.watch()


class Images(torch.utils.data.Dataset):
    def __len__(self):
        return 400

    def __getitem__(self, index):
        if rank == 1 and index == 120:
            mark()
            raise OSError("image file is truncated")  # @line
        return torch.randn(8), torch.randn(1)


rank = join_group()
model, optimizer = ddp_model()
for batch in DataLoader(Images(), batch_size=BATCH, num_workers=1):
    train_step(model, optimizer, batch)
