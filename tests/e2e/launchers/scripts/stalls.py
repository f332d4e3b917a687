"""Rank 1 falls asleep. The ranks ignore SIGTERM, and raise if their loader's worker dies of it."""

import datetime
import signal
import sys
import time

import torch
import torch.distributed as dist
import torch.multiprocessing as mp


def worker(rank):
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    timeout = datetime.timedelta(seconds=20)
    dist.init_process_group("gloo", f"tcp://127.0.0.1:{sys.argv[1]}", timeout, 2, rank)
    for batch in torch.utils.data.DataLoader(range(9), num_workers=1):
        if batch == 5 and rank == 1:
            print("@stalled", time.time(), flush=True)
            time.sleep(600)
        dist.all_reduce(batch)


mp.start_processes(worker, nprocs=2, start_method="fork")
