"""The first collective is launched, but its kernel never ends."""

import gpu
import rankwatch
from trainers import *

CASE = {
    "ranks": 2,
    "alerts": [
        {
            "kind": "comm_stalled",
            "culprits": [],
            "says": ["NCCL_P2P_DISABLE=1", "ACS", "IOMMU"],
            "avoids": ["suspect the network"],
            "within_s": 15,
        }
    ],
}

rankwatch.watch()
gpu.join_group()
mark()
gpu.stop()
dist.all_reduce(torch.ones(4))  # @line
gpu.synchronize()
