"""One rank compiles for 15 s in the middle of the first pass, on a pool thread."""

from concurrent.futures import ThreadPoolExecutor

import rankwatch
from kit import *

CASE = {"ranks": 3, "alerts": []}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
for index, batch in enumerate(toy_loader(40)):
    if rank == 1 and index == 10:
        with ThreadPoolExecutor() as pool:
            pool.submit(work_for, 15).result()
    train_step(model, optimizer, batch)
