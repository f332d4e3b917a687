"""cProfile lists the job's own calls, and gives a sleep's time to the function that sleeps."""

import cProfile
import pstats
import time

import rankwatch


def load():
    time.sleep(0.5)


def train():
    for _ in range(3):
        load()


rankwatch.watch()
with cProfile.Profile() as profile:
    train()
for (_, _, name), (calls, _, _, total_s, callers) in sorted(pstats.Stats(profile).stats.items()):
    print(name, calls, total_s > 1.4, sorted(caller[2] for caller in callers))
