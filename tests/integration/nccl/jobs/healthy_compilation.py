"""Healthy: one rank compiles its backward pass, on autograd's thread and then in a worker."""

from concurrent.futures import ProcessPoolExecutor

import gpu
import rankwatch
from trainers import *

CASE = {"ranks": 2, "alerts": []}

rankwatch.watch()
rank, pool = gpu.join_group(), ProcessPoolExecutor(1)
pool.submit(int).result()


def compile_backward(gradient):
    work_for(7)
    pool.submit(work_for, 7).result()


for index in steps(ddp(), 20):
    if (rank, index) == (1, 13):
        weight = torch.ones(1, requires_grad=True)
        weight.register_hook(compile_backward)
        weight.sum().backward()
dist.barrier()
