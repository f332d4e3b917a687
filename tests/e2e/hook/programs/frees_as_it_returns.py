"""With the collector off, as large jobs have it, a function's objects are freed as it returns."""

import gc
import time

import rankwatch


class Activations:
    def __del__(self):
        print("freed")


class Sampler(Activations):
    def __iter__(self):
        return iter(range(2))

    def __len__(self):
        return len(input())


def step():
    _kept = Activations()
    for _ in rankwatch.track(Sampler()):
        try:
            raise MemoryError
        except MemoryError:
            time.sleep(1.05)


gc.disable()
rankwatch.watch()
step()
print("returned")
