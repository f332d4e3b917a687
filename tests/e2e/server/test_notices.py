"""An alert is printed where people look first: on the job's own stderr."""

from tests.e2e.hook.cues import SCRIPTS, cue
from tests.support.processes import wait_until


def test_the_lowest_live_rank_prints_an_alert_once(server, launch):
    job = launch(SCRIPTS / "rank0_raises.py", 3)
    wait_until(lambda: server.wait_for_run(job)["ranks_seen"] == 3, job.output)
    cue(job, "all here")
    alert = server.wait_for_alert(job, "rank_gone")
    wait_until(lambda: f"{server.url}/?run={alert['run']}" in job.output(1), job.output)

    def heard_at():
        return server.get(f"runs/{alert['run']}/ranks/1")["heard_at"]

    for _ in range(3):
        before = heard_at()
        wait_until(lambda before=before: heard_at() != before, "another report")
    assert f"[rankwatch] CRITICAL rank_gone: {alert['summary']}" in job.output(1)
    assert job.output(1).count("rank_gone") == 1
    assert "rank0_raises.py:" in job.output(1)
    assert "[rankwatch]" not in job.output(0) + job.output(2)
