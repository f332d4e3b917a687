"""A logging function that only rank 0 calls hides an all-reduce."""

import rankwatch
from kit import *

CASE = {
    "ranks": 4,
    "alerts": [
        {
            "kind": "collective_mismatch",
            "culprits": [0],
            "says": ["all_reduce", "barrier"],
            "within_s": 5,
        }
    ],
}

rankwatch.watch()
rank = join_group()


def log_loss():
    dist.all_reduce(torch.zeros(1))  # @line


train(20)
mark()
if rank == 0:
    log_loss()
dist.barrier()
