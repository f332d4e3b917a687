"""Compiles ever more of a training loop, and notes what the compiler made of each part."""

import rankwatch

rankwatch.watch()

import torch
import torch.distributed as dist
from stage import note
from torch._dynamo.testing import CompileCounterWithBackend
from torch._dynamo.utils import counters, guard_failures


class Plain(torch.optim.Optimizer):
    """Unlike torch's own optimizers, it does not break the graph."""

    @torch.no_grad()
    def step(self):
        for parameter in self.param_groups[0]["params"]:
            parameter.sub_(0.1 * parameter.grad)


dist.init_process_group("gloo")
torch.manual_seed(0)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
plain = Plain(model.parameters(), {})
loader = torch.utils.data.DataLoader(torch.randn(6, 4), batch_size=2)


def forward(inputs):
    loss = model.module(inputs).sum().detach()
    dist.all_reduce(loss)


def step(inputs):
    model(inputs).sum().backward()
    optimizer.step()
    optimizer.zero_grad()


def update(inputs):
    model.module(inputs).sum().backward()
    plain.step()


def epoch(_):
    for inputs in loader:
        step(inputs)


outcomes = {}
for function in (forward, step, update, epoch):
    torch._dynamo.reset()
    counters.clear()
    guard_failures.clear()
    backend = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(function, backend=backend, fullgraph=function is forward)
    for batch in loader:
        compiled(batch)
    outcomes[function.__name__] = {
        "graphs": [graph.code for graph in backend.graphs],
        "breaks": sum(counters["graph_break"].values()),
        "recompiles": sum(map(len, guard_failures.values())),
    }
note("outcomes", outcomes)
dist.destroy_process_group()
