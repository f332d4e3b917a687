"""Every rank is in the first collective, and NCCL never connects them."""

import gpu
import rankwatch
from trainers import *

CASE = {
    "ranks": 2,
    "env": {"STANDIN_NEVER_CONNECTS": "1"},
    "alerts": [
        {
            "kind": "comm_stalled",
            "culprits": [],
            "says": ["communicator", "NCCL_P2P_DISABLE=1", "ACS", "IOMMU"],
            "avoids": ["suspect the network"],
            "within_s": 20,
        }
    ],
}

rankwatch.watch()
gpu.join_group(timeout_s=16)
mark()
ddp()
