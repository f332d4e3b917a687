"""Steps that take longer than a stall, on an accelerator that leaves the CPU idle."""

import rankwatch
from kit import *

CASE = {"ranks": 2, "alerts": []}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
for batch in toy_loader(3):
    time.sleep(11 + rank)
    train_step(model, optimizer, batch)
