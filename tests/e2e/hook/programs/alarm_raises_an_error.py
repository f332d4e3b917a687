"""A timeout by SIGALRM raises an ordinary exception, on whatever line is running."""

import signal

import torch
import torch.distributed as dist

import rankwatch

rankwatch.watch()
dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
batches = iter(torch.utils.data.DataLoader(range(10**9), batch_size=None, collate_fn=int))
tensor, group, fired = torch.ones(1), dist.group.WORLD, False


class TooSlowError(Exception):
    pass


def stop(signum, frame):
    global fired
    del signum, frame
    fired = True
    raise TooSlowError


def work_until_fired(reduces):
    """In a function, since Python 3.13 leaves the end of a loop out of the ``try`` around it."""
    while not fired:
        group.allreduce([tensor]).wait() if reduces else next(batches)


signal.signal(signal.SIGALRM, stop)
lost = 0
for trial in range(300):
    fired = False
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.002 + trial / 1e5)
        work_until_fired(reduces=trial % 2)
        lost += 1
    except TooSlowError:
        batches = iter(torch.utils.data.DataLoader(range(10**9), batch_size=None, collate_fn=int))
print("lost", lost)
dist.destroy_process_group()
