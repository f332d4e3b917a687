"""A rank that sets its own RANK, and whose helpers inherit it and outlast every grace."""

import multiprocessing
import os
import subprocess
import sys

from loop import train

import rankwatch

HELPER = """
import os, time, rankwatch
for _ in rankwatch.track(range(30)):
    time.sleep(0.05)
"""


def work():
    exec(HELPER)


if __name__ == "__main__":
    if os.environ.get("SETS_RANK"):
        os.environ.update(RANK="0", WORLD_SIZE="1")
    rankwatch.step()
    worker = multiprocessing.get_context("spawn").Process(target=work)
    worker.start()
    subprocess.run([sys.executable, "-c", HELPER], check=True)
    worker.join()
    train()
