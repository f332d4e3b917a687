"""The last stage of a 1F1B pipeline sleeps, while batches of messages are pending."""

import gpu
import rankwatch
from trainers import *

CASE = {
    "ranks": 3,
    "alerts": [
        {
            "kind": "rank_stalled",
            "culprits": [2],
            "says": ["ranks 0-1 wait"],
            "avoids": ["failed"],
            "within_s": 15,
        }
    ],
}

rankwatch.watch()
rank = gpu.join_group()
for index in steps(pipeline(), 100):
    if (rank, index) == (2, 13):
        mark()
        time.sleep(300)  # @line
