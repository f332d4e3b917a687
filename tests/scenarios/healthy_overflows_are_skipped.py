"""Healthy: a GradScaler skips the steps in which one rank overflows, and so does the job itself."""

import rankwatch
from kit import *

CASE = {"ranks": 2, "alerts": []}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
scaler = torch.amp.GradScaler("cpu")
for index, batch in enumerate(toy_loader(12)):
    overflow = float("inf") if rank == 1 and index in (0, 1, 6) else 1.0
    scaler.scale(loss_of(model, batch) * overflow).backward()
    scaler.step(optimizer)
    scaler.update()
    optimizer.zero_grad()
for index, batch in enumerate(toy_loader(12)):
    (loss_of(model, batch) * (float("nan") if (rank, index) == (0, 4) else 1.0)).backward()
    if nn.utils.clip_grad_norm_(model.parameters(), 1.0).isfinite():
        optimizer.step()
    optimizer.zero_grad()
dist.destroy_process_group()
