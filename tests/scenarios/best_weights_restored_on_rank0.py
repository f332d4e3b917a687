"""Only rank 0 goes back to the best weights, and the replicas are never the same again."""

import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [{"kind": "replicas_differ", "cause": "weights", "culprits": [0], "within_s": 15}],
}

rankwatch.watch(audit=True)
rank = join_group()
model, optimizer = ddp_model()
best = {name: each.clone() for name, each in model.state_dict().items()}
for index, batch in enumerate(toy_loader(400)):
    train_step(model, optimizer, batch)
    if (rank, index) == (0, 20):
        mark()
        model.load_state_dict(best)
