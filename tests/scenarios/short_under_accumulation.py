"""With gradient accumulation, one rank's stream ends in the middle of a step."""

import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [{"kind": "rank_exhausted", "culprits": [0], "says": ["42"], "within_s": 5}],
}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
for index, batch in enumerate(toy_stream(42 if rank == 0 else 60)):
    if index % 4 == 3:
        train_step(model, optimizer, batch)
    else:
        with model.no_sync():
            loss_of(model, batch).backward()
mark()
dist.barrier()
