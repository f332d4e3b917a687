"""Healthy: every rank reads the same validation set, and the rate changes with each step."""

import rankwatch
from kit import *

CASE = {"ranks": 2, "alerts": []}

rankwatch.watch()
join_group()
torch.manual_seed(0)
data, validation = toy_data(20), toy_loader(8)
sampler = torch.utils.data.DistributedSampler(data)
loader = DataLoader(data, BATCH, sampler=sampler)
held_out = DataLoader(data, BATCH, sampler=torch.utils.data.DistributedSampler(data))
model, optimizer = ddp_model(batch_norm=True)
scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=31)
for epoch in range(3):
    with torch.no_grad():
        for inputs, _ in (*validation, *held_out):
            model(inputs)
    sampler.set_epoch(epoch)
    for batch in loader:
        train_step(model, optimizer, batch)
        scheduler.step()
dist.destroy_process_group()
