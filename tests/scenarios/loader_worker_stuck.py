"""A loader worker of one rank blocks for good on one sample."""

import threading
import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [{"kind": "rank_stalled", "culprits": [1], "says": ["loader"], "within_s": 15}],
}

rankwatch.watch()
rank = join_group()


class Images(torch.utils.data.Dataset):
    def __len__(self):
        return 100 * BATCH

    def __getitem__(self, index):
        if rank == 1 and index == 30 * BATCH:
            mark()
            threading.Event().wait()
        return torch.randn(8), torch.randn(1)


model, optimizer = ddp_model()
for batch in DataLoader(Images(), batch_size=BATCH, num_workers=1):
    train_step(model, optimizer, batch)
