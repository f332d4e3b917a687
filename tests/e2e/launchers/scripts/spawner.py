"""One Slurm task, which starts two ranks with ``mp.spawn``. No rankwatch in it."""

import os
import time

import torch
import torch.distributed as dist
import torch.multiprocessing as mp


def worker(local_rank):
    rank = 2 * int(os.environ["SLURM_PROCID"]) + local_rank
    dist.init_process_group("gloo", rank=rank, world_size=4)
    dist.all_reduce(torch.ones(1))
    os.write(1, f"@pid {os.getpid()}\n".encode())
    while not os.path.exists("go"):
        time.sleep(0.05)
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    mp.start_processes(worker, nprocs=2, start_method="fork")
