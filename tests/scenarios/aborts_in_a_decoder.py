"""A native decoder gives up on one sample, two calls below the training loop."""

import rankwatch
from kit import *

CASE = {
    "ranks": 2,
    "alerts": [
        {
            "kind": "rank_gone",
            "cause": "crashed",
            "culprits": [0],
            "says": ["SIGABRT"],
            "avoids": ["probably", "sizes"],
            "within_s": 5,
        }
    ],
}

rankwatch.watch()


class Videos(torch.utils.data.Dataset):
    def __len__(self):
        return 400

    def __getitem__(self, index):
        return self.decode(index), torch.randn(1)

    def decode(self, index):
        if (rank, index) == (0, 90):
            mark()
            os.abort()  # @line
        return torch.randn(8)


rank = join_group()
model, optimizer = ddp_model()
for batch in DataLoader(Videos(), batch_size=BATCH):
    train_step(model, optimizer, batch)
