"""Keeps the collector busy with thread-locals, whose clean-up needs the lock that stacks do."""

import atexit
import gc
import os
import threading

from stage import is_cued, note

import rankwatch


def litter():
    cycle = [threading.local()]
    cycle[0].value = 1
    cycle.append(cycle)


atexit.register(lambda: note("collecting", gc.isenabled()))
if os.environ["RANK"] == "1":
    gc.disable()
gc.set_threshold(1)
rankwatch.watch()
while not is_cued("stop"):
    thread = threading.Thread(target=litter)
    thread.start()
    thread.join()
    threading.Event().wait(0.002)
    rankwatch.step()
