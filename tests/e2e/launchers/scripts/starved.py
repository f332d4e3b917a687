"""Waits for data in each step. With an argument, every rank gets the same batches."""

import sys
import time

import torch
import torch.distributed as dist


def collate(samples):
    time.sleep(0.2)
    return torch.stack(samples)


dist.init_process_group("gloo")
torch.manual_seed(0 if sys.argv[1:] else dist.get_rank())
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for batch in torch.utils.data.DataLoader(torch.randn(80, 8), 4, collate_fn=collate):
    model(batch).mean().backward()
    optimizer.step()
dist.destroy_process_group()
