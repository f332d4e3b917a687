"""One rank sleeps. Only two peers share a group with it; the fourth waits for them."""

import gpu
import rankwatch
from trainers import *

CASE = {
    "ranks": 4,
    "alerts": [
        {"kind": "rank_stalled", "culprits": [3], "says": ["ranks 0-2 wait"], "within_s": 15}
    ],
}

rankwatch.watch()
rank = gpu.join_group()
for index in steps(fsdp_with_tensor_parallelism(2, 2), 100):
    if (rank, index) == (3, 13):
        mark()
        time.sleep(300)  # @line
