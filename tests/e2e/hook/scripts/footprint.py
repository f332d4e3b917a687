"""Calls ``watch()`` three times, and notes what that did to the process."""

import atexit
import os
import signal
import sys
import threading

from stage import note


def threads():
    """Those that the job can list, and all that run Python code."""
    return threading.active_count(), len(sys._current_frames())


def handlers():
    return [signal.getsignal(number) for number in signal.valid_signals()]


modules, handlers_before, patched_before = set(sys.modules), handlers(), (sys.exit, os._exit)
atexit.register(lambda: note("threads at exit", threads()))  # the first, so it runs last

import rankwatch

rankwatch.watch()
rankwatch.watch()
rankwatch.watch(job="another name")
rankwatch.step()
packages = {name.partition(".")[0] for name in set(sys.modules) - modules}
note("imported", sorted(p for p in packages - sys.stdlib_module_names if not p.startswith("_")))
note("threads", threads())
note("same handlers", handlers() == handlers_before)
note("patched", (sys.exit, os._exit) != patched_before)
