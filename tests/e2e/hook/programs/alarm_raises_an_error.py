"""A timeout by SIGALRM raises an ordinary exception, on whatever line is running."""

import os
import signal
import sys

import torch
import torch.distributed as dist

import rankwatch

rankwatch.watch()
dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
batches = iter(rankwatch.track(range(10**9)))  # a DataLoader drops some errors itself
tensor, group, fired = torch.ones(1), dist.group.WORLD, False


class TooSlowError(Exception):
    pass


def stop(signum, frame):
    global fired
    del signum, frame
    if not fired:
        fired = True
        raise TooSlowError


def work_until_fired(reduces):
    """In a function, since Python 3.13 leaves the end of a loop out of the ``try`` around it."""
    while not fired:
        group.allreduce([tensor]).wait() if reduces else next(batches)


signal.signal(signal.SIGALRM, stop)
lost, dropped = 0, []
sys.unraisablehook = dropped.append  # by finalizers of torch's own
for trial in range(300):
    try:
        fired = False
        # It repeats, since Python 3.11 can overlook a signal for as long as it keeps the GIL.
        signal.setitimer(signal.ITIMER_REAL, 0.002 + trial / 1e5, 1.0)
        work_until_fired(reduces=trial % 2)
        lost += 1
    except TooSlowError:
        pass
print("lost", lost - len(dropped), flush=True)
os._exit(0)  # gloo's shutdown is not meant for calls that were cut short
