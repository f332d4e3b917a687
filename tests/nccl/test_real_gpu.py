"""Run with ``make test ARGS='-m gpu'`` on a machine that has a GPU."""

from pathlib import Path

import pytest

pytestmark = pytest.mark.gpu

JOB = Path(__file__).parent / "on_gpu.py"


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("what", ["train", "capture", "no context"])
def test_a_healthy_job_is_unharmed_and_silent(server, launch, what, ranks):
    job = launch(JOB, ranks, {"WHAT": what})
    assert job.wait() == [0] * ranks, job.output()
    run = server.wait_for_run(job, state="finished")
    assert server.alerts(job) == []
    assert not [gap for gap in server.get(f"runs/{run['id']}")["gaps"] if "failed" in gap]


def test_a_hang_behind_a_long_kernel(server, launch):
    job = launch(JOB, 2, {"WHAT": "long kernel", "TORCH_NCCL_ENABLE_TIMING": "1"})
    alert = server.wait_for_alert(job, "rank_stalled")
    assert alert["culprits"] == [1]
    assert "device" in alert["summary"]
