"""The peers of a stuck rank time out and die, which must not move the blame."""

import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [{"kind": "rank_stalled", "culprits": [1], "says": ["sleeping"], "within_s": 15}],
}

rankwatch.watch()
rank = join_group(timeout_s=8)
model, optimizer = ddp_model()
for index, batch in enumerate(toy_loader(100)):
    if rank == 1 and index == 20:
        mark()
        time.sleep(600)  # @line
    train_step(model, optimizer, batch)
