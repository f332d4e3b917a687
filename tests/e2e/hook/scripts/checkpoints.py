"""Healthy throughout. On cue rank 0 works for a while, and the others wait for it."""

import time

import torch
import torch.distributed as dist
from stage import is_cued

import rankwatch

rankwatch.watch()
dist.init_process_group("gloo")
saving = torch.zeros(1)
while not saving.item():
    time.sleep(0.05)
    dist.all_reduce(saving.fill_(is_cued("save")))
    rankwatch.step()
while dist.get_rank() == 0 and not is_cued("saved"):
    sorted(map(str, range(2000)))
dist.barrier()
dist.destroy_process_group()
