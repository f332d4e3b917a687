"""``mp.spawn`` by the start method METHOD, with ``watch()`` at the top or in the worker."""

import os

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from stage import note

import rankwatch

if os.environ["WATCH"] == "top":
    rankwatch.watch()


def worker(rank, address):
    inside = os.environ["WATCH"] == "worker"
    if inside and rank == 0:
        rankwatch.watch()
    dist.init_process_group("gloo", init_method=address, rank=rank, world_size=2)
    if inside and rank == 1:
        rankwatch.watch()
    for batch in torch.utils.data.DataLoader(range(4)):
        dist.all_reduce(batch)
    dist.destroy_process_group()
    os.environ["RANK"] = str(rank)
    note("pid", os.getpid())


if __name__ == "__main__":
    address = f"tcp://127.0.0.1:{os.environ.pop('MASTER_PORT')}"
    mp.start_processes(worker, (address,), nprocs=2, start_method=os.environ["METHOD"])
