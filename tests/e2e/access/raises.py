"""A job without torch. It raises once the hook has been let in, or has said why not."""

import time

import rankwatch
from rankwatch import startup

rankwatch.watch()
rankwatch.step()
while not (startup._reporter._runs or startup._reporter._warned):
    time.sleep(0.05)
raise ValueError("loss is nan")
