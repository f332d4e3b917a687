"""A job without torch, which never calls ``watch()``. It trains until there is a file ``go``."""

import os
import time

import rankwatch


def train():
    fault, rank = os.environ.get("FAULT"), os.environ.get("RANK")
    rankwatch.step()
    os.write(1, f"@pid {os.getpid()}\n".encode())
    while not os.path.exists("go"):
        rankwatch.step()
        time.sleep(0.05)
    if fault == "raise":
        raise ValueError("bad batch")
    if fault == "crash once" and os.environ["TORCHELASTIC_RESTART_COUNT"] == "0":
        if rank == "1":
            raise ValueError("bad batch")
        time.sleep(600)
    if fault == "mismatch":
        with rankwatch.collective("barrier" if rank == "1" else "all_reduce"):
            time.sleep(600)


if __name__ == "__main__":
    train()
