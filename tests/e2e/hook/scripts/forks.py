"""Forks again and again. Each child uses faulthandler's timer, as test runners do."""

import faulthandler
import os
import threading
import time

from stage import is_cued, note

import rankwatch

rankwatch.watch()
outcomes = set()
while not is_cued("stop"):
    child = os.fork()
    if child == 0:
        faulthandler.dump_traceback_later(600)
        faulthandler.cancel_dump_traceback_later()
        rankwatch.step()
        os._exit(threading.active_count() - 1)
    outcomes.add(os.waitpid(child, 0)[1])
    rankwatch.step()
    time.sleep(0.02)
note("outcomes", sorted(outcomes))
