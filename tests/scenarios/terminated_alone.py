"""One rank alone gets SIGTERM, and has forked loader workers."""

import signal

import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [{"kind": "rank_gone", "cause": "killed", "culprits": [0], "within_s": 5}],
}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
for index, batch in enumerate(DataLoader(toy_data(100), BATCH, num_workers=1)):
    if rank == 0 and index == 30:
        mark()
        os.kill(os.getpid(), signal.SIGTERM)
    train_step(model, optimizer, batch)
