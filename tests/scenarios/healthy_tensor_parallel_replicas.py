"""Healthy: pairs of ranks hold the halves of one model and share batches; DDP joins the pairs."""

import rankwatch
from kit import *

CASE = {"ranks": 4, "alerts": []}

rankwatch.watch()
rank = join_group()
pairs = [dist.new_group(each) for each in ([0, 1], [2, 3])]
replicas = [dist.new_group(each) for each in ([0, 2], [1, 3])]
torch.manual_seed(rank // 2)
loader = toy_loader(20)
torch.manual_seed(rank)
half = DistributedDataParallel(nn.Linear(8, 1), process_group=replicas[rank % 2])
optimizer = torch.optim.SGD(half.parameters(), lr=0.01 * (1 + rank % 2))
for inputs, targets in loader:
    mine = half(inputs)
    whole = mine.detach().clone()
    dist.all_reduce(whole, group=pairs[rank // 2])
    nn.functional.mse_loss(mine + (whole - mine.detach()), targets).backward()
    optimizer.step()
    optimizer.zero_grad()
dist.destroy_process_group()
