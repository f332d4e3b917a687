"""One rank waits for a child process that does nothing."""

import subprocess

import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [{"kind": "rank_stalled", "culprits": [0], "says": ["child"], "within_s": 15}],
}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
for index, batch in enumerate(toy_loader(100)):
    if rank == 0 and index == 20:
        mark()
        subprocess.run(["sleep", "600"])  # @line
    train_step(model, optimizer, batch)
