"""Rank 1 asks for far more memory than the cgroup that CGROUP names allows, all at once."""

import os
from pathlib import Path

from kit import dist, join_group, train

import rankwatch

if os.environ["RANK"] == "1":
    Path(os.environ["CGROUP"], "cgroup.procs").write_text(str(os.getpid()))
rankwatch.watch()
rank = join_group()
train(60)
everything = b"x" * (rank << 30)
dist.barrier()
