"""The launcher gets SIGTERM, as from scancel."""

import signal

import rankwatch
from kit import *

CASE = {"ranks": 1, "state": "stopped", "seen": 3, "alerts": []}

become_torchrun(3)
rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
for index, batch in enumerate(toy_loader(1000)):
    if rank == 0 and index == 30:
        os.kill(os.getppid(), signal.SIGTERM)
    train_step(model, optimizer, batch)
