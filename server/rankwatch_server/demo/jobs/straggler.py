"""Rank 3 slows down. The all-reduce makes every rank's step equally long."""

import time

import rankwatch
from rankwatch_server.demo.jobs import _toy as toy

rankwatch.watch()
rank = toy.start()
trainer = toy.Trainer()
for index, batch in enumerate(toy.loader(3000)):
    if rank == 3 and index >= 60:
        time.sleep(0.08)
    trainer.step(batch)
