"""Every rank's steps vary widely in length, at random."""

import random

import rankwatch
from kit import *

CASE = {"ranks": 3, "alerts": []}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
random.seed(rank)
for batch in toy_loader(150):
    time.sleep(random.uniform(0, 0.06))
    train_step(model, optimizer, batch)
