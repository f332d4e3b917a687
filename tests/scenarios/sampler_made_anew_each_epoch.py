"""Each epoch makes a new DistributedSampler, which starts at epoch 0 again."""

import rankwatch
from kit import *

CASE = {
    "ranks": 2,
    "runs_on": True,
    "alerts": [{"kind": "same_order", "says": ["set_epoch"], "within_s": 10}],
}

rankwatch.watch()
join_group()
model, optimizer = ddp_model()
data = toy_data(20)
for epoch in range(3):
    if epoch == 1:
        mark()
    sampler = torch.utils.data.DistributedSampler(data)
    for batch in DataLoader(data, BATCH, sampler=sampler):  # @line
        train_step(model, optimizer, batch)
dist.destroy_process_group()
