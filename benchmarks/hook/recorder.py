"""How long does the hook hold the GIL on NCCL, with a large recorder and timing on?

python -m benchmarks.hook.recorder [--entries N]

Two ranks run on each of the stand-ins, which `make test-integrations` builds. They fill the
recorder and train on; then both idle, and then one works while the other's device waits for it.
"""

import argparse
import statistics
import time
from pathlib import Path

from benchmarks.hook import figures
from benchmarks.hook.background import GOAL_HOLD_MS, time_turns

PAUSE_S = 6


def measure(entries):
    import gpu
    import torch
    from kit import dist, work_for

    import rankwatch

    turns_ms, found = [], {}
    time_turns(turns_ms, turns_ms)
    rankwatch.watch()
    rank, tensor = gpu.join_group(), torch.ones(4)

    def train(steps):
        for _ in range(steps):
            dist.all_reduce(tensor)
            gpu.synchronize()
            rankwatch.step()

    def wait_for_rank_0():
        if rank == 0:
            work_for(PAUSE_S)
        train(1)

    for _ in range(entries):
        dist.all_reduce(tensor)
    train(10)
    for name, stretch in (
        ("training", lambda: [(train(1), time.sleep(0.02)) for _ in range(600)]),
        ("idle", lambda: time.sleep(PAUSE_S)),
        ("waiting" if rank else "working", wait_for_rank_0),
    ):
        turns_ms.clear()
        stretch()
        found[name] = turns_ms.copy()
    figures.hand_in(**found)


def main():
    from tests.integration.nccl import bed
    from tests.support.job import Job

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--entries", type=int, default=20_000)
    flags = vars(parser.parse_args())
    for backend in bed.BACKENDS:
        env = bed.variables(backend)
        env = figures.variables(flags) | env | {"PYTHONPATH": f"{env['PYTHONPATH']}:{figures.ROOT}"}
        env |= {"TORCH_FR_BUFFER_SIZE": str(flags["entries"]), "TORCH_NCCL_ENABLE_TIMING": "1"}
        with (
            figures.real_server() as server,
            Job(Path(__file__), 2, server.url, server.log.parent, env) as job,
        ):
            ranks = figures.collect(job)
        print(f"{backend}: CPU time between two sleeps: longest (median to longest)")
        for name in ("training", "working", "idle", "waiting"):
            taken_ms = [each for rank in ranks for each in rank.get(name, ())]
            figure = max(taken_ms), statistics.median(taken_ms), max(taken_ms)
            figures.show(f"on a rank that is {name}", figure, "ms", GOAL_HOLD_MS, 2)


if __name__ == "__main__":
    measure(**figures.given()) if figures.given() else main()
