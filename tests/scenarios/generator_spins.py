"""A batch generator never rewinds, so after one pass every rank spins in it for good."""

import rankwatch
from kit import *

CASE = {
    "ranks": 2,
    "alerts": [{"kind": "no_progress", "says": ["endless_batches"], "within_s": 25}],
}

rankwatch.watch()


def read_file(number):
    return [(torch.randn(BATCH, 8), torch.randn(BATCH, 1)) for _ in range(20)]


def endless_batches(files):
    position = 0
    while True:
        while position < files:
            yield from read_file(position)
            position += 1


join_group(timeout_s=30)
model, optimizer = ddp_model()
batches = endless_batches(files=3)
for step in range(1000):
    if step == 60:
        mark()
    train_step(model, optimizer, next(batches))
