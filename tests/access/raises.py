"""A job without torch. It raises once the hook has been let in, or has said why not."""

import time

import rankwatch
from rankwatch import lifecycle

rankwatch.watch()
rankwatch.step()
while not (lifecycle._reporter._runs or lifecycle._reporter._warned):
    time.sleep(0.05)
raise ValueError("loss is nan")
