"""Makes a new loader and a new group at every step, inside one long pass."""

import torch
import torch.distributed as dist
from stage import note, pause
from torch.utils.data import DataLoader

import rankwatch

rankwatch.watch()
dist.init_process_group("gloo")
for step in DataLoader(range(1, 601), batch_size=None):
    for batch in DataLoader(torch.ones(2)):
        dist.all_reduce(batch, group=(group := dist.new_group([0])))
        dist.destroy_process_group(group)
    rankwatch.step()
    if step % 300 == 0:
        note("step", step)
        pause(f"after {step}")
