"""Plain PyTorch, in which rank 1 runs out of data. No rankwatch in it."""

import os

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
os.write(1, f"@pid {os.getpid()}\n".encode())
for batch in torch.utils.data.DataLoader(range(5 - dist.get_rank())):
    dist.all_reduce(batch)
dist.barrier()
