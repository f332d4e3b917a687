"""A send and its receive use different tags."""

import rankwatch
from kit import *

CASE = {
    "ranks": 2,
    "alerts": [
        {
            "kind": "collective_mismatch",
            "culprits": [0, 1],
            "says": ["tag 7", "tag 8"],
            "within_s": 5,
        }
    ],
}

rankwatch.watch()
rank = join_group()
dist.barrier()
mark()
dist.recv(torch.zeros(4), src=0, tag=8) if rank else dist.send(torch.zeros(4), dst=1, tag=7)
