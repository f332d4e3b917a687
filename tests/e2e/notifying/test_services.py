"""Debian's Alertmanager and promtool."""

import subprocess

import pytest

from tests.e2e.notifying.incident import QUICK, Troubled
from tests.e2e.notifying.receivers import Alertmanager
from tests.support.job import JOBS, Job
from tests.support.processes import wait_until
from tests.support.server import Server

pytestmark = pytest.mark.integration


@pytest.fixture
def alertmanager(tmp_path):
    with Alertmanager(tmp_path) as running:
        yield running


def test_a_real_hang_reaches_people_across_a_restart(tmp_path, alertmanager, receiver):
    hook = receiver(503)
    with (
        Server(tmp_path, "--webhook", hook.url, "--alertmanager", alertmanager.url) as server,
        Job(JOBS / "stream_runs_dry.py", 3, server.url, tmp_path) as job,
    ):
        alert = server.wait_for_alert(job, "rank_exhausted")
        (before,) = alertmanager.wait_for("critical")
        wait_until(lambda: hook.requests, server.log.read_text)
        server.kill()
        alertmanager.kill()
        alertmanager.start()
        hook.status = 200
        server.start()
        (after,) = alertmanager.wait_for("critical")
        hook.wait_for(1)

        def heard_at():
            return server.get(f"runs/{alert['run']}/ranks/2")["heard_at"]

        for _ in range(2):
            last = heard_at()
            wait_until(lambda last=last: heard_at() != last, "the ranks to report again")
        (message,) = hook.taken()
        assert job.exit_codes() == [None] * 3

    assert (message["alert"]["id"], message["alert"]["culprits"]) == (alert["id"], [2])
    assert after["labels"] == before["labels"]
    assert after["labels"]["alertname"] == "rank_exhausted"
    assert after["annotations"]["culprits"] == "2"
    assert after["generatorURL"] == message["url"] == f"{server.url}/?run={alert['run']}"


def test_an_incident_in_alertmanager_and_in_the_metrics(tmp_path, alertmanager):
    flags = "--alertmanager", f"{alertmanager.url}/api/v2/alerts"
    with Server(tmp_path, *QUICK, *flags) as server, Troubled(server, 'a "b" \\ ü') as job:
        job.stall(1)
        (warning,) = alertmanager.wait_for("warning")
        metrics = server.http.get("/metrics?ranks=true").text
        job.escalate()
        alertmanager.wait_for("critical")
        job.recover()
        alertmanager.wait_for()

    assert warning["labels"]["training_job"] == job.name
    assert "rankwatch_run_alert{" in metrics
    checked = subprocess.run(
        ["promtool", "check", "metrics"], input=metrics, capture_output=True, text=True
    )
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")
