"""Rank 0 steps a cosine schedule once more when it logs, so its rate runs ahead."""

import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [
        {
            "kind": "replicas_differ",
            "cause": "learning_rates",
            "culprits": [0],
            "says": ["learning rate", "21"],
            "within_s": 15,
        }
    ],
}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 400)
for step, batch in enumerate(toy_loader(400), start=1):
    train_step(model, optimizer, batch)
    scheduler.step()
    if rank == 0 and step == 20:
        mark()
        scheduler.step()
