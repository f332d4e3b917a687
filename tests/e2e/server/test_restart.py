"""What outlives the server."""

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from rankwatch_server.store.database import open_database
from rankwatch_server.store.tables import metadata
from tests.e2e.hook.cues import SCRIPTS, cue
from tests.e2e.server.wire import wait_for_state
from tests.support.crowd import Crowd
from tests.support.job import Job
from tests.support.processes import wait_until


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_runs_history_and_alerts_survive_and_a_live_job_goes_on(
    own_server, any_db, rank, job, tmp_path, end
):
    server = own_server

    def history(run):
        return server.get(f"runs/{run}/progress")

    with Job(SCRIPTS / "counting.py", 2, server.url, tmp_path) as live:
        good, bad = rank(launch="a:1").join(steps=1), rank(launch="b:1").join(steps=1)
        good.finish(steps=30)
        wait_until(lambda: history(good.run)["high"][-1:] == [30], "the last step's history")
        live_run = server.wait_for_run(live, state="running")["id"]
        wait_until(lambda: len(history(live_run)["times"]) > 1, "the live job's history")
        bad.fail(steps=12)
        wait_until(lambda: any(a["stored"] for a in server.alerts(job)), "a stored alert")
        runs, alerts = server.runs(job), server.alerts(job)
        ended_history, live_history = history(good.run), history(live_run)

        getattr(server, end)()
        server.start()

        assert [run["state"] for run in runs] == ["failed", "finished"]
        for before, after in zip(runs, server.runs(job), strict=True):
            assert [after[key] for key in ("id", "state", "step", "status")] == [
                before[key] for key in ("id", "state", "step", "status")
            ]
        assert server.alerts(job) == alerts
        assert history(good.run) == ended_history
        assert server.get(f"runs/{bad.run}/ranks/0")["error"]["type"] == "ValueError"

        count = len(history(live_run)["times"])
        wait_until(lambda: len(history(live_run)["times"]) > count, "new history")
        assert history(live_run)["times"][0] == live_history["times"][0]
        cue(live, "stop")
        assert live.wait() == [0, 0]
        assert wait_for_state(server, live_run, "finished")["ranks_seen"] == 2
        assert [run["id"] for run in server.runs(live)] == [live_run]
        assert server.alerts(live) == []


def test_a_stored_run_still_says_who_spent_its_time_waiting(own_server):
    def waiting():
        ranks = [own_server.get(f"runs/{crowd.run}/ranks/{rank}") for rank in (0, 2)]
        return [rank["time_split"]["waiting"] for rank in ranks]

    with Crowd(own_server.url, 4) as crowd:
        crowd.script.begin("straggler", 2)
        own_server.wait_for_alert(crowd.name, "straggler")
    wait_for_state(own_server, crowd.run, "stopped")
    peer, straggler = shown = waiting()
    assert peer > 0.2 > straggler
    own_server.stop()
    own_server.start()
    assert waiting() == shown


def test_the_migrations_make_the_tables_that_the_code_expects(any_db):
    engine = open_database(any_db)
    with engine.connect() as connection:
        differences = compare_metadata(MigrationContext.configure(connection), metadata)
    engine.dispose()
    assert differences == []
