"""One rank sleeps, and its neighbour waits for a batch of messages."""

import gpu
import rankwatch
from trainers import *

CASE = {
    "ranks": 2,
    "alerts": [
        {
            "kind": "rank_stalled",
            "culprits": [1],
            "says": ["rank 0 waits"],
            "avoids": ["failed"],
            "within_s": 15,
        }
    ],
}

rankwatch.watch()
rank, tensor = gpu.join_group(), torch.ones(4)
for index in range(40):
    if (rank, index) == (1, 20):
        mark()
        time.sleep(300)  # @line
    both = [dist.P2POp(call, tensor, 1 - rank) for call in (dist.isend, dist.irecv)]
    for work in dist.batch_isend_irecv(both):
        work.wait()
    gpu.synchronize()
