"""Rank 2's shard is shorter: the hang is forecast at once, and named when it comes."""

import torch.distributed as dist

import rankwatch
from rankwatch_server.demo.jobs import _toy as toy

rankwatch.watch()
rank = toy.start()
trainer = toy.Trainer()
for batch in toy.loader(250 if rank == 2 else 320):
    trainer.step(batch)
dist.barrier()
