"""The job turns the collector off for each step and on between them, and finds it as it left it."""

import gc
import sys
import time

import rankwatch

rankwatch.watch()
sys.setswitchinterval(1e-6)
surprises, until = 0, time.monotonic() + 3
while time.monotonic() < until:
    for switch, wanted in (gc.disable, False), (gc.enable, True):
        switch()
        surprises += sum(gc.isenabled() != wanted for _ in range(20))
print(surprises)
