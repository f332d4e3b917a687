"""Counts its SIGINTs, and exits with that count plus 40 on SIGTERM."""

import signal
import sys
import time

heard = []
signal.signal(signal.SIGINT, lambda *_: (heard.append(1), print("@heard", flush=True)))
signal.signal(signal.SIGTERM, lambda *_: sys.exit(40 + len(heard)))
print("@ready", flush=True)
while True:
    time.sleep(0.02)
