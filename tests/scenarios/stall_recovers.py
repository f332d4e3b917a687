"""A rank waits 14 s for an index and then goes on. The kept alert must still show that line."""

import threading

import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "runs_on": True,
    "alerts": [
        {
            "kind": "rank_stalled",
            "culprits": [1],
            "says": ["ranks 0,2"],
            "avoids": ["sleeping"],
            "within_s": 15,
        },
    ],
}

rankwatch.watch()


def read_index():
    threading.Event().wait(14)  # @line


rank = join_group()
model, optimizer = ddp_model()
for index, batch in enumerate(toy_loader(40)):
    if (rank, index) == (1, 30):
        mark()
        read_index()
        time.sleep(3)  # a long forward pass
    train_step(model, optimizer, batch)
dist.destroy_process_group()
