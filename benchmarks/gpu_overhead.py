"""What does the hook add to a step on NCCL? It needs a GPU, and alternates runs with it on and off.

python -m benchmarks.gpu_overhead
"""

import os
import statistics
import sys
import time
from pathlib import Path

from benchmarks.hook import figures
from tests.support.job import Job

ROUNDS, WARM_UP_STEPS, STEPS = 3, 500, 4000


def train():
    import torch

    import rankwatch
    from tests.integration.nccl.jobs import hardware

    rankwatch.watch()
    hardware.join_group()
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(256, 256).to(hardware.DEVICE))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for steps in (WARM_UP_STEPS, STEPS):
        began = time.perf_counter()
        for batch in torch.utils.data.DataLoader(torch.randn(steps, 256)):
            model(batch.to(hardware.DEVICE)).sum().backward()
            optimizer.step()
        hardware.synchronize()
    Path("step_s").write_text(str((time.perf_counter() - began) / STEPS))
    torch.distributed.destroy_process_group()


def main():
    def step_s(disabled):
        env = {"RANKWATCH_DISABLE": disabled, "PYTHONPATH": figures.SEARCH_PATH}
        with Job(Path(__file__), 1, server.url, server.log.parent, env) as job:
            if job.wait() != [0]:
                sys.exit(job.output())
            return float((job.folder / "step_s").read_text())

    with figures.real_server() as server:
        ratios = sorted(step_s("0") / step_s("1") for _ in range(ROUNDS))
    print(f"with the hook / without: {statistics.median(ratios):.3f}", end=" ")
    print(f"({ratios[0]:.3f} to {ratios[-1]:.3f})")


if __name__ == "__main__":
    train() if "RANK" in os.environ else main()
