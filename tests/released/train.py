"""The job that is recorded: rank 2's shard is one batch short."""

import time

import torch
import torch.distributed as dist

import rankwatch

rankwatch.watch()
dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for batch in torch.utils.data.DataLoader(torch.randn(40 if dist.get_rank() == 2 else 41, 8)):
    time.sleep(0.1)
    model(batch).sum().backward()
    optimizer.step()
dist.barrier()
