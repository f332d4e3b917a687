"""A tiny DDP job on gloo, and the ways of timing what a monitor adds to it."""

import contextlib
import itertools
import random
import statistics
import sys
import threading
import time

import torch
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, TensorDataset
from torch.utils.data.dataloader import _BaseDataLoaderIter

#: The hook's wrappers that a step passes through, once each.
WRAPPED = (
    (_BaseDataLoaderIter, "__next__"),
    (DistributedDataParallel, "_pre_forward"),
    (torch.optim.SGD, "step"),
)
EPOCH_BATCHES = 2000
BLOCK_STEPS = 6
#: Replacing a method empties Python's caches, so the first steps of a block are not timed.
SETTLING_STEPS = 2


class Training:
    def __init__(self):
        torch.distributed.init_process_group("gloo")
        self.model = DistributedDataParallel(torch.nn.Linear(16, 16))
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=1e-4)
        self.loader = DataLoader(TensorDataset(torch.randn(EPOCH_BATCHES * 2, 16)), batch_size=2)
        self.around_step = contextlib.nullcontext
        #: Steps a second, or None for as many as the machine gives.
        self.rate = None
        self._batches = itertools.chain.from_iterable(itertools.repeat(self.loader))
        self._due_at = 0.0
        self.run(100)

    def run(self, steps):
        """The CPU time that each step took on this thread, in microseconds."""
        taken_us = []
        for _ in range(steps):
            if self.rate:
                self._due_at = max(self._due_at + 1 / self.rate, time.monotonic() - 0.1)
                time.sleep(max(0, self._due_at - time.monotonic()))
            began_ns = time.thread_time_ns()
            (batch,) = next(self._batches)
            with self.around_step():
                self.optimizer.zero_grad()
                self.model(batch).sum().backward()
                self.optimizer.step()
            taken_us.append((time.thread_time_ns() - began_ns) / 1000)
        return taken_us

    def alternate(self, switch, arms, rounds):
        """Each arm's usual step in each round. The arms take turns in a shuffled order."""
        usual_us = [[] for _ in arms]
        dice = random.Random(0)
        for _ in range(rounds):
            for arm in dice.sample(range(len(arms)), len(arms)):
                switch(arms[arm])
                usual_us[arm].append(statistics.median(self.run(BLOCK_STEPS)[SETTLING_STEPS:]))
        return usual_us

    def background(self, windows, window_s):
        """The CPU time of Python's other threads in each window, in microseconds a second."""
        used = []
        for _ in range(windows):
            before_s, began = _other_threads_s(), time.monotonic()
            self.run(round(window_s * self.rate))
            used.append((_other_threads_s() - before_s) / (time.monotonic() - began) * 1e6)
        return used

    def end(self):
        torch.distributed.barrier()
        torch.distributed.destroy_process_group()


def hook_switch():
    """A function that takes the hook's wrappers out of a step, or puts them back."""
    wrappers = [(owner, name, vars(owner)[name]) for owner, name in WRAPPED]
    assert all("rankwatch" in wrapper.__code__.co_filename for _, _, wrapper in wrappers)

    def switch(on):
        for owner, name, wrapper in wrappers:
            setattr(owner, name, wrapper if on else wrapper.__wrapped__)

    return switch


def differences(minuends, subtrahends):
    return [one - other for one, other in zip(minuends, subtrahends, strict=True)]


def _other_threads_s():
    """Those of monitors: the daemons, and the hook's, which ``threading`` does not list."""
    others = sys._current_frames().keys() - {x.ident for x in threading.enumerate() if not x.daemon}
    return sum(time.clock_gettime(time.pthread_getcpuclockid(ident)) for ident in others)
