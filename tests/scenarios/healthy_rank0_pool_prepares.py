"""Rank 0 waits for a pool of processes, and then polls one more."""

import multiprocessing

import rankwatch
from kit import *

CASE = {"ranks": 3, "alerts": []}

rankwatch.watch()
rank = join_group()
if rank == 0:
    with multiprocessing.Pool(1) as pool:
        pool.map(work_for, [13])
    child = multiprocessing.Process(target=work_for, args=(13,))
    child.start()
    while child.is_alive():
        time.sleep(0.5)
dist.barrier()
train(10)
