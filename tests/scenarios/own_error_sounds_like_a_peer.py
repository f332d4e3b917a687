"""A storage client's error has the same words as a lost peer's."""

import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [{"kind": "rank_gone", "culprits": [1], "says": ["S3 read failed"], "within_s": 5}],
}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
for index, batch in enumerate(toy_loader(200)):
    if (rank, index) == (1, 30):
        mark()
        raise RuntimeError("S3 read failed: Connection reset by peer")  # @line
    train_step(model, optimizer, batch)
