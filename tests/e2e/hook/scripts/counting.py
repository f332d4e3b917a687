"""Steps until it is told to stop. Its stdout goes to a file, so that its log is its stderr."""

import os
import signal
import time

from stage import is_cued, note

import rankwatch

os.dup2(os.open("stdout", os.O_WRONLY | os.O_CREAT), 1)
signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # as some launchers and libraries do
rankwatch.watch()
steps = 0
while not steps or not is_cued("stop"):
    rankwatch.step()
    steps += 1
    note("steps", steps)
    time.sleep(0.02)
print("trained")
