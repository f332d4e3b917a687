"""Trains until the file $CUE appears; then rank 1's stream ends and rank 0 waits for it."""

import os
import time

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, IterableDataset

import rankwatch


class Stream(IterableDataset):
    def __iter__(self):
        while dist.get_rank() == 0 or not os.path.exists(os.environ["CUE"]):
            time.sleep(0.05)
            yield torch.ones(4)


rankwatch.watch()
dist.init_process_group("gloo")
model = DistributedDataParallel(torch.nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
for batch in DataLoader(Stream()):
    optimizer.zero_grad()
    model(batch).square().mean().backward()
    optimizer.step()
dist.barrier()  # <img src="x"> must stay text
