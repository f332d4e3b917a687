"""Rank 0 alone saves a checkpoint, and the saving code calls a barrier."""

import torch.distributed as dist

import rankwatch
from rankwatch_server.demo.jobs import _toy as toy

rankwatch.watch()
rank = toy.start()


def save_checkpoint() -> None:
    dist.barrier()


trainer = toy.Trainer()
for index, batch in enumerate(toy.loader(1200)):
    trainer.step(batch)
    if rank == 0 and index == 80:
        save_checkpoint()
