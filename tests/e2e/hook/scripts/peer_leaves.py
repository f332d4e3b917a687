"""Rank 1 destroys its group and lives on. Only the group's closed sockets can tell rank 0."""

import torch
import torch.distributed as dist
from stage import note, pause

import rankwatch

rankwatch.watch()
dist.init_process_group("gloo")
dist.all_reduce(torch.zeros(1), async_op=True).wait()
if dist.get_rank() == 1:
    dist.send(torch.zeros(1), 0)
    pause("leave")
    dist.destroy_process_group()
    pause("never")
dist.recv(torch.zeros(1), 1)
note("waiting")
dist.all_reduce(torch.zeros(2))
