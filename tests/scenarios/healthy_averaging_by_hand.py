"""Healthy: gradients are averaged by hand, but for one expert on each rank."""

import rankwatch
from kit import *

CASE = {"ranks": 2, "alerts": []}

rankwatch.watch()
rank = join_group()
torch.manual_seed(0)
shared = nn.Linear(8, 16)
torch.manual_seed(rank + 1)
model = nn.Sequential(shared, nn.ReLU(), nn.Linear(16, 1))
optimizer = torch.optim.Adam(model.parameters())
for batch in toy_loader(20):
    loss_of(model, batch).backward()
    for parameter in shared.parameters():
        dist.all_reduce(parameter.grad)
    optimizer.step()
    optimizer.zero_grad()
dist.destroy_process_group()
