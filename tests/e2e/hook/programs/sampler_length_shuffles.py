"""Lengths that shuffle, count their calls, cache and print. The job never asks for any."""

import collections
import random

from torch.utils.data import DataLoader

import rankwatch

rankwatch.watch()
asked = collections.defaultdict(int)


class Buckets:
    def __iter__(self):
        indices = list(range(16))
        random.shuffle(indices)
        while indices:
            size = random.randint(2, 5)
            yield indices[:size]
            indices = indices[size:]

    def __len__(self):
        return sum(1 for _ in self)


class Counted(Buckets):
    epoch = 0

    def __len__(self):
        self.epoch += 1
        return 4


class Guarded(Buckets):
    def __len__(self):
        try:
            print("asked")
        finally:
            return asked["guarded"]  # noqa: B012


class Draining(Buckets):
    def __init__(self):
        self.left = iter(range(3))

    def __len__(self):
        return len(list(self.left))


class Loud:
    def __getitem__(self, index):
        return index

    @property
    def size(self):
        asked["loud"] += 1
        return 16

    def __len__(self):
        return self.size


random.seed(0)
samplers = Buckets(), Counted(), Guarded(), Draining()
for sampler in samplers:
    print([batch.tolist() for batch in DataLoader(Loud(), batch_sampler=sampler)])
print(random.random(), samplers[1].epoch, list(samplers[3].left), dict(asked))
