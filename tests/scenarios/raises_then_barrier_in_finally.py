"""The exception never shows: its rank is stuck in a barrier in its clean-up."""

import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [
        {
            "kind": "rank_gone",
            "culprits": [1],
            "says": ["KeyError", "still handling"],
            "within_s": 5,
        }
    ],
}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
try:
    for index, batch in enumerate(toy_loader(100)):
        if rank == 1 and index == 30:
            mark()
            {}["label"]  # @line
        train_step(model, optimizer, batch)
finally:
    dist.barrier()
