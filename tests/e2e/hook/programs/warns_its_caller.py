"""Warnings name the line that is a given number of frames up, and are shown once for each."""

import os
import warnings

import torch
import torch.distributed as dist

import rankwatch

rankwatch.watch()


def warn_each_level(what):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for level in range(2, 12):
            warnings.warn(what, stacklevel=level)
    print(what, [(os.path.basename(each.filename), each.lineno) for each in caught])


class Data(list):
    def __getitem__(self, index):
        warn_each_level("data")
        return torch.ones(1)


class Optimizer(torch.optim.SGD):
    def step(self):
        warn_each_level("step")


class Model(torch.nn.Linear):
    def named_modules(self, *args, **kwargs):
        warn_each_level("wrapping")
        return super().named_modules(*args, **kwargs)


dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
model = torch.nn.parallel.DistributedDataParallel(Model(1, 1))
for _ in torch.utils.data.DataLoader(Data([0])):
    Optimizer(model.parameters(), lr=0.1).step()
dist.destroy_process_group()
