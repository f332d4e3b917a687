"""One rank raises; its peers then fail with connection errors that hide the cause."""

import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [
        {
            "kind": "rank_gone",
            "culprits": [2],
            "says": ["ValueError", "loss is not finite"],
            "within_s": 5,
        }
    ],
}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
for index, batch in enumerate(toy_loader(100)):
    if rank == 2 and index == 30:
        mark()
        raise ValueError("loss is not finite")  # @line
    train_step(model, optimizer, batch)
