"""Two ranks that stop at each fact in turn. Rank 1 holds back, so that rank 0 waits for it."""

import threading
import warnings
from datetime import timedelta

from stage import note, pause

import rankwatch

rankwatch.watch()

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, IterableDataset, TensorDataset


class Clipped(torch.optim.SGD):
    def step(self):
        return super().step()


class Stream(IterableDataset):
    """Longer than it claims, which makes torch warn once anybody has asked its length."""

    def __len__(self):
        return 2

    def __iter__(self):
        return iter(range(4))


def hold_back(name):
    if rank == 1:
        pause(name)


dist.init_process_group("gloo", timeout=timedelta(seconds=600))
rank = dist.get_rank()
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1))
torch.optim.SGD(model.parameters())  # hooks the base class too, so that the hooks nest
optimizer = Clipped(model.parameters())
loader = DataLoader(TensorDataset(torch.randn(20, 8)), batch_size=4)
for epoch in range(3):
    for index, (inputs,) in enumerate(loader):
        model(inputs).sum().backward()
        optimizer.step()
        if (epoch, index) == (2, 2):
            pause("mid epoch")
pause("exhausted")

with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    drawn = sum(1 for _ in DataLoader(Stream()))
note("stream", [drawn, [str(each.message) for each in caught]])
pause("stream")

pair = dist.new_group([0, 1], timeout=timedelta(seconds=450))
dist.barrier(pair)
hold_back("all_reduce")
dist.all_reduce(torch.zeros(3, 5, dtype=torch.float64), group=pair)

loss = model(torch.randn(4, 8)).sum()
hold_back("backward")
loss.backward()

for name, transfer in (("recv", (dist.recv, dist.send)), ("send", (dist.send, dist.recv))):
    hold_back(name)
    thread = threading.Thread(target=transfer[rank], args=(torch.zeros(7), 1 - rank))
    thread.start()
    thread.join()

dist.barrier()
dist.destroy_process_group()
