"""Rank 2 keeps a POSIX lock on the results file, and rank 0 asks for it some steps later."""

import fcntl

import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [
        {
            "kind": "rank_stalled",
            "cause": "file_lock",
            "culprits": [0],
            "says": ["results.csv", "held by rank 2"],
            "within_s": 15,
        }
    ],
}

rankwatch.watch()


class Results:
    def __init__(self):
        self.file = os.fdopen(os.open("results.csv", os.O_WRONLY | os.O_CREAT), "a")

    def append(self, row):
        fcntl.lockf(self.file, fcntl.LOCK_EX)  # @line
        print(row, file=self.file, flush=True)


rank = join_group()
model, optimizer = ddp_model()
results = Results()
for step, batch in enumerate(toy_loader(100)):
    if (rank, step) == (0, 20):
        mark()
    if (rank, step) in ((2, 10), (0, 20)):
        results.append(step)
    train_step(model, optimizer, batch)
