"""Both ranks send before they receive."""

import rankwatch
from kit import *

CASE = {
    "ranks": 2,
    "alerts": [
        {"kind": "collective_mismatch", "culprits": [0, 1], "says": ["send"], "within_s": 5}
    ],
}

rankwatch.watch()
rank = join_group()
mark()
dist.send(torch.ones(4), 1 - rank)  # @line
dist.recv(torch.ones(4), 1 - rank)
