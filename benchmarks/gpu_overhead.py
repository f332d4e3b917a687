"""What does the hook add to a step on NCCL? It needs a GPU, and alternates runs with it on and off.

python -m benchmarks.gpu_overhead
"""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from tests.harness.job import Job
from tests.harness.server import Server

ROUNDS, STEPS = 5, 5000


def train():
    import torch

    import rankwatch

    rankwatch.watch()
    torch.distributed.init_process_group("nccl")
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(256, 256).cuda())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for _ in range(2):  # the first pass warms up
        began = time.perf_counter()
        for batch in torch.utils.data.DataLoader(torch.randn(STEPS, 256)):
            model(batch.cuda()).sum().backward()
            optimizer.step()
        torch.cuda.synchronize()
    Path("step_s").write_text(str((time.perf_counter() - began) / STEPS))
    torch.distributed.destroy_process_group()


def main():
    def step_s(disabled):
        env = {"RANKWATCH_DISABLE": disabled, "PYTHONPATH": str(Path(__file__).parents[1])}
        with Job(Path(__file__), 1, server.url, folder, env) as job:
            if job.wait() != [0]:
                sys.exit(job.output())
            return float((job.folder / "step_s").read_text())

    with tempfile.TemporaryDirectory() as name, Server(folder := Path(name)) as server:
        ratios = sorted(step_s("0") / step_s("1") for _ in range(ROUNDS))
    print(f"with the hook / without: {statistics.median(ratios):.3f}", end=" ")
    print(f"({ratios[0]:.3f} to {ratios[-1]:.3f})")


if __name__ == "__main__":
    train() if "RANK" in os.environ else main()
