"""A student's forward pass takes its teacher as the keyword argument `model`."""

import torch
import torch.distributed as dist

import rankwatch

rankwatch.watch()


class Student(torch.nn.Linear):
    def forward(self, inputs, model=None):
        return super().forward(inputs) - model(inputs).detach()


dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
student = torch.nn.parallel.DistributedDataParallel(Student(4, 2))
print(student(torch.ones(1, 4), model=torch.nn.Linear(4, 2)).shape)
dist.destroy_process_group()
