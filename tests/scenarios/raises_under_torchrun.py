"""One rank raises, and torchrun ends the rest."""

import rankwatch
from kit import *

CASE = {
    "ranks": 1,
    "alerts": [
        {"kind": "rank_gone", "culprits": [2], "says": ["ZeroDivisionError"], "within_s": 5}
    ],
}

become_torchrun(3)
rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
for index, batch in enumerate(toy_loader(100)):
    if rank == 2 and index == 30:
        mark()
        print(1 / 0)  # @line
    train_step(model, optimizer, batch)
