"""Rank 0 watches before importing torch, rank 1 before joining the group, and rank 2 after."""

import os

from stage import note

import rankwatch

rank = int(os.environ["RANK"])
if rank == 0:
    rankwatch.watch()

import torch
import torch.distributed as dist

if rank == 1:
    rankwatch.watch()
dist.init_process_group("gloo")
if rank == 2:
    rankwatch.watch()
for batch in torch.utils.data.DataLoader(range(4)):
    dist.all_reduce(batch)
note("pid", os.getpid())
dist.destroy_process_group()
