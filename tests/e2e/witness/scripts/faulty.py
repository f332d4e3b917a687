"""The last rank stops or crashes, as FAULT says."""

import ctypes
import os
import signal
import time

import torch.distributed as dist

import rankwatch

rankwatch.watch()
dist.init_process_group("gloo")
for step in range(10_000):
    time.sleep(0.05)
    if step == 60 and dist.get_rank() == dist.get_world_size() - 1:
        if os.environ["FAULT"] == "crash":
            ctypes.string_at(0)
        os.kill(os.getpid(), signal.SIGSTOP)
    dist.barrier()
