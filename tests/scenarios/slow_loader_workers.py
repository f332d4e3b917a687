"""One rank's loader workers cannot keep up."""

import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [{"kind": "straggler", "culprits": [2], "says": ["data"], "within_s": 15}],
}

rankwatch.watch()


class Decoded(torch.utils.data.Dataset):
    def __len__(self):
        return 8000

    def __getitem__(self, index):
        time.sleep(0.04 * (rank == 2))
        return torch.randn(8), torch.randn(1)


rank = join_group()
model, optimizer = ddp_model()
mark()
for batch in DataLoader(Decoded(), batch_size=BATCH, num_workers=1):
    train_step(model, optimizer, batch)
