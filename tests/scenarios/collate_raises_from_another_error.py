"""A collate function in a persistent worker wraps a KeyError in an error of several lines."""

import rankwatch
from kit import *

CASE = {
    "ranks": 2,
    "alerts": [
        {
            "kind": "rank_gone",
            "cause": "exception",
            "culprits": [0],
            "says": ["ValueError", "cannot batch these samples", "KeyError", "worker"],
            "avoids": ["Traceback (most", "^^^"],
            "within_s": 5,
        }
    ],
}

rankwatch.watch()


def collate(rows):
    try:
        return torch.stack([row["x"] for row in rows]), torch.stack([row["y"] for row in rows])
    except KeyError as error:
        mark()
        raise ValueError("cannot batch these samples:\n  one has no label") from error  # @line


rank = join_group()
rows = [{"x": torch.randn(8), "y": torch.randn(1)} for _ in range(400)]
if rank == 0:
    del rows[100]["y"]
model, optimizer = ddp_model()
for batch in DataLoader(rows, BATCH, collate_fn=collate, num_workers=1, persistent_workers=True):
    train_step(model, optimizer, batch)
