"""Predictions are gathered without padding. Gloo aborts an innocent rank at once."""

import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [{"kind": "collective_mismatch", "says": ["41", "57"], "within_s": 5}],
}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
for batch in toy_loader(30):
    train_step(model, optimizer, batch)
predictions = torch.zeros(8, 57 if rank == 2 else 41)
mark()
dist.all_gather([torch.empty_like(predictions) for _ in range(3)], predictions)
dist.barrier()
