"""Two stages on a 1F1B schedule, with validation and a checkpoint after each epoch."""

import torch.distributed as dist
from counts import expect
from kit import join_group, toy_loader
from pipelining_kit import feed, stage_of
from torch.distributed import checkpoint

import rankwatch

CASE = {"ranks": 2, "alerts": []}

rankwatch.watch()
rank = join_group()
module, schedule, optimizer = stage_of(rank)
for epoch in range(2):
    for batch in toy_loader(25):
        inputs, targets = feed(rank, batch)
        schedule.step(*inputs, **targets)
        optimizer.step()
    for batch in toy_loader(5):
        inputs, targets = feed(rank, batch)
        schedule.eval(*inputs, **targets)
    checkpoint.save({f"stage{rank}": module.state_dict()}, checkpoint_id=f"epoch{epoch}")
expect(steps=50, batches=60)
dist.destroy_process_group()
