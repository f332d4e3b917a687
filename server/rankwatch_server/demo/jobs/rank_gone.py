"""Rank 2 raises, and the others die of connection errors that hide it."""

import rankwatch
from rankwatch_server.demo.jobs import _toy as toy

rankwatch.watch()
rank = toy.start()
trainer = toy.Trainer()
for index, batch in enumerate(toy.loader(1200)):
    if rank == 2 and index == 80:
        raise ValueError("loss is not finite")
    trainer.step(batch)
