"""Rank 0 waits for a child process that works for 15 s."""

import subprocess

import rankwatch
from kit import *

CASE = {"ranks": 3, "alerts": []}

rankwatch.watch()
rank = join_group()
if rank == 0:
    work = "import time\nend = time.time() + 15\nwhile time.time() < end: pass"
    subprocess.run([sys.executable, "-c", work], check=True)
dist.barrier()
train(10)
