"""GradScaler skips one rank's sharded optimizer step, which holds broadcasts."""

from torch.distributed.optim import ZeroRedundancyOptimizer
import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [
        {
            "kind": "collective_mismatch",
            "cause": "skipped_step",
            "culprits": [1],
            "avoids": ["model.module"],
            "within_s": 8,
        },
    ],
}

rankwatch.watch()


def fit(model, optimizer, scaler, loader, epoch):
    for index, batch in enumerate(loader):
        scaler.scale(loss_of(model, batch)).backward()
        if (epoch, index, dist.get_rank()) == (1, 10, 1):
            mark()
            next(model.parameters()).grad[0, 0] = float("inf")  # only this rank's shard overflows
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()


join_group()
model, _ = ddp_model()
optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.Adam, lr=1e-3)
scaler = torch.amp.GradScaler("cpu", init_scale=128.0)
for epoch in range(10):
    fit(model, optimizer, scaler, toy_loader(30), epoch)
