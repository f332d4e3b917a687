"""Hand-written averaging leaves out the biases."""

import rankwatch
from kit import *

CASE = {
    "ranks": 2,
    "alerts": [
        {
            "kind": "replicas_differ",
            "cause": "weights",
            "says": ["all_reduce every gradient"],
            "within_s": 15,
        }
    ],
}

rankwatch.watch(audit=True)
rank = join_group()
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
torch.manual_seed(rank + 1)
mark()
for batch in toy_loader(400):
    loss_of(model, batch).backward()
    for layer in model[::2]:
        dist.all_reduce(layer.weight.grad)
    optimizer.step()  # @line
    optimizer.zero_grad()
