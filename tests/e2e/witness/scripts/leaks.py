"""Rank 1's loader worker leaks 1 MB a batch, inside the cgroup that CGROUP names."""

import os
import time
from pathlib import Path

import torch
from kit import BATCH, DataLoader, ddp_model, join_group, train_step

import rankwatch

if os.environ["RANK"] == "1":
    Path(os.environ["CGROUP"], "cgroup.procs").write_text(str(os.getpid()))
rankwatch.watch()


class Decoded(torch.utils.data.IterableDataset):
    def __iter__(self):
        kept = []
        while True:
            kept.append(b"x" * (rank << 20))
            yield torch.randn(BATCH, 8), torch.randn(BATCH, 1)


rank = join_group()
model, optimizer = ddp_model()
for batch in DataLoader(Decoded(), batch_size=None, num_workers=1):
    time.sleep(0.1)
    train_step(model, optimizer, batch)
