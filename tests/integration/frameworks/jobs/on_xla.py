"""Two XLA ranks, which are threads. Rank 1's stream has ``BATCHES``, and rank 0's has 40."""

import os
import threading
import time

import rankwatch

if not os.environ.get("LATE"):
    rankwatch.watch()

import torch
import torch_xla
import torch_xla.core.xla_model as xm
import torch_xla.distributed.parallel_loader as pl
import torch_xla.distributed.xla_multiprocessing as xmp

compiled = threading.Semaphore(0)


class Stream(torch.utils.data.IterableDataset):
    def __init__(self, batches):
        self.batches = batches

    def __iter__(self):
        return (torch.full((8,), 2.5) for _ in range(self.batches))


def sync_in_turn(rank, first):
    """Both threads must run one executable, so rank 0 compiles it before rank 1 looks for it."""
    if first and rank == 1:
        compiled.acquire()
    torch_xla.sync()
    if first and rank == 0:
        compiled.release()


def train(rank):
    rankwatch.watch()
    device, reduces = torch_xla.device(), os.environ["REDUCES"] == "each step"
    model = torch.nn.Linear(8, 1).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    loader = torch.utils.data.DataLoader(Stream(int(os.environ["BATCHES"]) if rank else 40))
    for index, inputs in enumerate(pl.MpDeviceLoader(loader, device)):  # the loop
        time.sleep(0.04)
        optimizer.zero_grad()
        model(inputs).sum().backward()
        xm.optimizer_step(optimizer) if reduces else optimizer.step()
        sync_in_turn(rank, index < 3)
    if not reduces:
        total = xm.all_reduce("sum", model.bias.detach())  # the reduction
        sync_in_turn(rank, first=True)
        total.cpu()


if __name__ == "__main__":
    xmp.spawn(train)
