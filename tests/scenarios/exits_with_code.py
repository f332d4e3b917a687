"""One rank gives up with sys.exit."""

import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [{"kind": "rank_gone", "culprits": [2], "says": ["code 3"], "within_s": 5}],
}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
for index, batch in enumerate(toy_loader(100)):
    if rank == 2 and index == 30:
        mark()
        sys.exit(3)  # @line
    train_step(model, optimizer, batch)
