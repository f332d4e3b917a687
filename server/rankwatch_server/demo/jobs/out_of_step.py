"""Rank 3 skips a bad batch. The job runs on, and would hang at the end of the epoch."""

import torch.distributed as dist

import rankwatch
from rankwatch_server.demo.jobs import _toy as toy

rankwatch.watch()
rank = toy.start()
trainer = toy.Trainer()
for index, batch in enumerate(toy.loader(1200)):
    if rank == 3 and index == 80:
        continue
    trainer.step(batch)
dist.barrier()
