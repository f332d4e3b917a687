"""A tensor subclass and a mode see each function that is called on a tensor, as tracers do."""

import torch
import torch.distributed as dist

import rankwatch

rankwatch.watch()
calls = []


class Traced(torch.Tensor):
    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        calls.append(function.__name__)
        return super().__torch_function__(function, types, args, kwargs)


class Tracing(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        calls.append(function.__name__)
        return function(*args, **(kwargs or {}))


dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
dist.broadcast(torch.ones(2).as_subclass(Traced), 0)
with Tracing():
    dist.group.WORLD.allreduce([torch.ones(2)]).wait()
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
    for (batch,) in torch.utils.data.DataLoader(torch.utils.data.TensorDataset(torch.ones(2, 1))):
        model(batch)
print(calls)
dist.destroy_process_group()
