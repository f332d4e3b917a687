"""The ranks build a cache one at a time, under a file lock."""

import fcntl

import rankwatch
from kit import *

CASE = {"ranks": 3, "alerts": []}

rankwatch.watch()
rank = join_group()
if rank:
    time.sleep(rank / 2)
    with open("cache.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        work_for(14 if rank == 1 else 0.5)
dist.barrier()
