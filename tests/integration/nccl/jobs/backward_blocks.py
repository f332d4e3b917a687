"""One rank blocks on a lock in its backward pass, which runs on autograd's thread."""

import threading

import gpu
import rankwatch
from trainers import *

CASE = {
    "ranks": 2,
    "alerts": [{"kind": "rank_stalled", "culprits": [1], "says": ["lock"], "within_s": 15}],
}

rankwatch.watch()
rank, lock = gpu.join_group(), threading.Lock()
lock.acquire()


def hook(gradient):
    mark()
    lock.acquire()  # @line


for index in steps(ddp(), 100):
    if (rank, index) == (1, 23):
        weight = torch.ones(1, requires_grad=True)
        weight.register_hook(hook)
        weight.sum().backward()
