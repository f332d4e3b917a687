"""A wrapper reads one batch ahead, so every loader has ended by the time of the hang."""

import rankwatch
from kit import *

CASE = {
    "ranks": 2,
    "alerts": [{"kind": "rank_exhausted", "culprits": [1], "says": ["30"], "within_s": 5}],
}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()


def prefetched(loader):
    batches = iter(loader)
    current = next(batches)
    for upcoming in batches:
        yield current
        current = upcoming
    yield current


for batch in prefetched(toy_stream(31 - rank)):
    train_step(model, optimizer, batch)
mark()
dist.barrier()
