"""Real ``sbatch`` and ``srun``, with nothing configured."""

from datetime import datetime
from pathlib import Path

import pytest

from tests.support.processes import RECEIPT
from tests.support.slurm import Slurm

pytestmark = pytest.mark.integration

TRAIN = Path(__file__).with_name("jobs") / "train.py"


@pytest.fixture
def slurm(host):
    return Slurm(host)


def test_a_hang_is_named_once_in_the_jobs_log_beside_a_healthy_job(slurm, host):
    run = "srun rankwatch run --stop-on-hang --stop-after-s=8 -- python"
    hung = slurm.submit(f"{run} {TRAIN} hangs", "--ntasks=2", "--time=20")
    healthy = slurm.submit(f"{run} {TRAIN} healthy", "--ntasks=2", "--job-name=baseline")
    hung.wait()
    healthy.wait()

    log = hung.output()
    for once in ("Rank 1 ran out of data", "ssh -L", "Dashboard:", "stopping it", "Report:"):
        assert log.count(once) == 1, log
    assert "Exited with exit code 86" in log
    rest, receipts = RECEIPT.subn("", healthy.output())
    assert (rest.count("[rankwatch]"), receipts) == (3, 1), healthy.output()

    shown = host.show(hung.number)
    assert (shown["job"], shown["state"], shown["alert"]["culprit_ranks"]) == (
        "train",
        "failed",
        "1",
    )
    job = shown["allocation"]
    assert (job["id"], job["log"]) == (hung.number, str(hung.path))
    limit = datetime.fromisoformat(job["limit_at"]) - datetime.fromisoformat(shown["started_at"])
    assert 18 * 60 < limit.total_seconds() <= 20 * 60
    assert host.show("baseline")["state"] == "finished"
    assert (
        "ran out of data"
        in (host.folder / host.run("rankwatch", "report", "train").strip()).read_text()
    )


@pytest.mark.parametrize(
    ("ended_by", "words"),
    [
        pytest.param("time_limit", "its time limit", marks=pytest.mark.slow),
        pytest.param("preemption", "pre-empted", marks=pytest.mark.slow),
        ("cancellation", "scancel"),
    ],
)
def test_slurms_own_endings_read_differently(ended_by, words, slurm, host):
    job = slurm.submit(f"srun rankwatch run -- python {TRAIN} endless", "--ntasks=2", "--time=20")
    job.wait_for("@training")
    if ended_by == "preemption":
        slurm.submit("true", "--ntasks=4", "--partition=urgent")
    elif ended_by == "cancellation":
        host.run("scancel", job.number)
    else:
        host.run("scontrol", "update", f"JobId={job.number}", "EndTime=now+2")
    job.wait()

    shown = host.show(job.number)
    assert (shown["state"], shown["allocation"]["ended_by"]) == ("stopped", ended_by), job.output()
    assert words in shown["status"]
    assert shown["alerts"] == []
    assert words in host.run("rankwatch", "analyze", job.path)
