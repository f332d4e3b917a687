"""Healthy: all ranks load the same batches, and each takes its rows or its part of a sequence."""

import rankwatch
from kit import *

CASE = {"ranks": 2, "alerts": []}

rankwatch.watch()
rank = join_group()
torch.manual_seed(0)
model, optimizer = ddp_model()
for batch in toy_loader(50):
    train_step(model, optimizer, [each.chunk(2)[rank] for each in batch])

sequence_group = dist.new_group()
for batch in toy_loader(12):
    dist.all_reduce(torch.ones(4), group=sequence_group)
    train_step(model, optimizer, batch)
dist.destroy_process_group()
