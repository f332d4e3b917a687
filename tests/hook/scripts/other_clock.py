"""Each rank's two clocks are hours from the others' and from the server's. Rank 1 raises."""

import os
import time

from stage import is_cued

rank, wall, steady = int(os.environ["RANK"]), time.time, time.monotonic
time.time = lambda: wall() + (rank - 1) * 7 * 3600 + 5000
time.monotonic = lambda: steady() + rank * 11 * 3600

import rankwatch

rankwatch.watch()
while not is_cued("stop"):
    with rankwatch.collective("all_reduce"):
        time.sleep(0.2 - wall() % 0.2)
    rankwatch.step()
if rank == 1:
    raise ValueError("loss is nan")
