"""A gloo job whose rank 1 sleeps between two cues."""

import time
from pathlib import Path

import torch
import torch.distributed as dist

import rankwatch

rankwatch.watch()
dist.init_process_group("gloo")
stop = torch.zeros(1)
while not stop.item():
    while dist.get_rank() == 1 and Path("stall.cue").exists() and not Path("resume.cue").exists():
        time.sleep(0.5)
    stop += Path("stop.cue").exists()
    dist.all_reduce(stop)
    rankwatch.step()
    time.sleep(0.05)
dist.destroy_process_group()
