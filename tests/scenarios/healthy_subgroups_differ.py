"""Two halves of the world train apart, at different paces and lengths."""

import rankwatch
from kit import *

CASE = {"ranks": 4, "alerts": []}

rankwatch.watch()
rank = join_group()
group = [dist.new_group([0, 1]), dist.new_group([2, 3])][rank // 2]
model = DistributedDataParallel(nn.Linear(8, 1), process_group=group)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for batch in toy_loader(40 if rank < 2 else 160):
    time.sleep(STEP_S * (rank // 2))
    train_step(model, optimizer, batch)
dist.barrier()
