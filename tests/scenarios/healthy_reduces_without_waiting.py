"""Ranks start a metric's all_reduce at different points of the step, and none waits for it then."""

import rankwatch
from kit import *

CASE = {"ranks": 2, "alerts": []}

rankwatch.watch()
rank = join_group()
metrics = dist.new_group()
model, optimizer = ddp_model()
handles = []
for batch in toy_loader(260):
    if rank == 0:
        handles.append(dist.all_reduce(torch.ones(1), group=metrics, async_op=True))
    loss = loss_of(model, batch)
    if rank == 1:
        handles.append(dist.all_reduce(torch.ones(1), group=metrics, async_op=True))
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
for handle in handles:
    handle.wait()
dist.destroy_process_group()
