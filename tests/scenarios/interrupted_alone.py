"""One rank alone gets SIGINT."""

import signal

import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [{"kind": "rank_gone", "culprits": [1], "says": ["SIGINT"], "within_s": 5}],
}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
for index, batch in enumerate(toy_loader(100)):
    if rank == 1 and index == 30:
        mark()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        os.kill(os.getpid(), signal.SIGINT)
    train_step(model, optimizer, batch)
