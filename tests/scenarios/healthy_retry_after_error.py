"""Rank 1 catches an error and waits 5 s before it tries again."""

import rankwatch
from kit import *

CASE = {"ranks": 3, "alerts": []}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
for index, batch in enumerate(toy_loader(40)):
    try:
        if rank == 1 and index == 20:
            raise ConnectionError("try again")
    except ConnectionError:
        time.sleep(5)
    train_step(model, optimizer, batch)
