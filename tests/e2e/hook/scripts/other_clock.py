"""Each rank's two clocks are hours from the others' and from the server's. Rank 1 raises."""

import itertools
import os
import time
from pathlib import Path

from stage import is_cued

rank, wall, steady = int(os.environ["RANK"]), time.time, time.monotonic
time.time = lambda: wall() + (rank - 1) * 7 * 3600 + 5000
time.monotonic = lambda: steady() + rank * 11 * 3600

import rankwatch


def meet(step):
    """Without a real wait, a rank that starts first would stay a collective ahead for good."""
    arrivals = [Path(f"{step}.{each}") for each in range(int(os.environ["WORLD_SIZE"]))]
    arrivals[rank].touch()
    while not all(map(Path.exists, arrivals)) and not is_cued("stop"):
        time.sleep(0.002)


rankwatch.watch()
time.sleep(0.3 * rank)
for step in itertools.takewhile(lambda _: not is_cued("stop"), itertools.count()):
    with rankwatch.collective("all_reduce"):
        meet(step)
    time.sleep(0.2)
    rankwatch.step()
if rank == 1:
    raise ValueError("loss is nan")
