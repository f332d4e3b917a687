"""Goes through everything that a rank must report at once, and accepts any interval."""

import time

from stage import is_cued, note, pause

import rankwatch
from rankwatch.reporting import reporter
from rankwatch.transport import stream

reporter.MAX_INTERVAL_S = float("inf")
stream.CONNECT_TIMEOUT_S = 0.5
rankwatch.watch()


def train(until, batches=None):
    steps = 0
    while not is_cued(until):
        if batches is not None:
            next(batches)
        rankwatch.step()
        note("steps", steps := steps + 1)
        time.sleep(0.02)


train("first pass")
batches = iter(rankwatch.track(range(10**9), "shards"))
train("work", batches)
while not is_cued("sleep"):
    sum(range(10_000))
pause("resume")
train("sleep again", batches)
pause("fail")
try:
    raise ValueError("a bad shard")
finally:
    pause("never")
