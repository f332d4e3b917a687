"""Lists the Python code that runs where exceptions are dropped: as objects die, and at a fork."""

import gc
import os
import sys
import warnings

import torch
import torch.distributed as dist

import rankwatch

warnings.simplefilter("ignore", DeprecationWarning)
rankwatch.watch()
dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
group = dist.new_group([0])
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
loader = torch.utils.data.DataLoader(torch.ones(2, 1))
for batch in loader:
    model(batch).sum().backward()
    optimizer.step()
work = dist.all_reduce(torch.ones(1), group=group, async_op=True)
dist.barrier(group)
dist.destroy_process_group(group)

ran = set()
sys.setprofile(lambda frame, *_: ran.add(frame.f_code.co_filename))
del group, model, optimizer, loader, work
gc.collect()
child = os.fork()
sys.setprofile(None)
if child:
    os.waitpid(child, 0)
print(sorted(file for file in ran if "rankwatch/" in file and "programs" not in file), flush=True)
os._exit(0)
