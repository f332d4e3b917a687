"""The server is killed, cut off or left without its database, in the middle of real jobs."""

import contextlib
import itertools
import random
import resource
import sqlite3
import time
from datetime import datetime

import pytest

from tests.e2e.hook.cues import SCRIPTS, cue, noted
from tests.e2e.server.commands import rankwatch
from tests.e2e.server.wire import receive, wait_for_state
from tests.support.job import Job
from tests.support.processes import wait_until
from tests.support.proxy import proxy_to

MAX_MISSING_S = 2


def seconds(moment):
    return datetime.fromisoformat(moment.replace("Z", "+00:00")).timestamp()


def history(server, run):
    progress = server.get(f"runs/{run}/progress", points=2000)
    return list(map(seconds, progress["times"])), progress["high"]


def wait_for_history(server, run):
    """Until it has reached the present."""
    now = time.time()
    wait_until(lambda: max(history(server, run)[0], default=0) > now, "history up to now")


def assert_whole(server, run):
    times, steps = history(server, run)
    assert max(later - earlier for earlier, later in itertools.pairwise(times)) <= MAX_MISSING_S + 1
    assert steps == sorted(steps)


@pytest.mark.loop
def test_killed_at_random_moments_it_loses_nothing(own_server, rank, job, tmp_path, times):
    server, chance, stored = own_server, random.Random(9), {}

    def shown():
        alerts = server.alerts(job, limit=1000)
        return {alert["id"]: alert["summary"] for alert in alerts if alert["stored"]}

    with Job(SCRIPTS / "counting.py", 2, server.url, tmp_path) as live:
        run = server.wait_for_run(live, state="running")["id"]
        for kill in range(times(4, 50)):
            kill_at = time.monotonic() + chance.uniform(0, 2.5) * bool(kill)
            for failure in range(3):
                rank(launch=f"{kill}:{failure}").join().fail(f"failure {kill}.{failure}")
            while time.monotonic() < kill_at:
                stored |= shown()
                time.sleep(0.02)
            server.kill()
            if kill % 4 == 2:  # and once more while it starts
                server.launch()
                time.sleep(chance.uniform(0.5, 2))
                server.kill()
            server.start()
            with contextlib.closing(sqlite3.connect(server.db)) as database:
                assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            assert stored.items() <= shown().items()
            wait_until(lambda: server.runs(live), "the live job")
            wait_for_history(server, run)
            stored |= shown()

        cue(live, "stop")
        assert live.wait() == [0, 0]
    assert wait_for_state(server, run, "finished")["ranks_seen"] == 2
    assert ([each["id"] for each in server.runs(live)], server.alerts(live)) == ([run], [])
    assert len(set(stored.values())) == len(stored) >= 3
    assert_whole(server, run)


def test_clocks_that_are_hours_apart_change_nothing(server, launch):
    began, job = time.time(), launch(SCRIPTS / "other_clock.py", 3)
    run = server.wait_for_run(job, state="running")["id"]
    wait_until(lambda: len(history(server, run)[0]) > 12, "a window of the straggler rule")
    assert server.alerts(job) == []
    cue(job, "stop")
    alert = server.wait_for_alert(job, "rank_gone")
    assert alert["culprits"] == [1]
    moments = [rank["heard_at"] for rank in server.get(f"runs/{run}/ranks")["ranks"]]
    for at in (*map(seconds, [alert["fired_at"], *moments]), *history(server, run)[0]):
        assert began - 1 < at < time.time() + 1


def test_a_run_that_was_never_stored_keeps_its_id(own_server, rank, job):
    assert rank(run="0123456789ab").join().run == "0123456789ab"
    assert rank(job=f"other-{job}", run="../a b").join().run.isalnum()


def test_a_cut_blames_no_rank_of_a_gloo_job(server, tmp_path):
    def status():
        return server.get(f"runs/{run}")["status"]

    def wait_for_status(words):
        wait_until(lambda: words in status(), status)

    script = SCRIPTS / "checkpoints.py"
    with proxy_to(server.url) as proxy, Job(script, 3, proxy.url, tmp_path) as job:
        run = server.wait_for_run(job, state="running")["id"]
        wait_for_status("All 3 ranks are advancing")
        proxy.flowing.clear()
        wait_for_status("No rank has reported")
        proxy.flowing.set()
        wait_for_status("All 3 ranks are advancing")

        cue(job, "save")
        wait_for_status("wait for rank 0, busy")
        proxy.flowing.clear()  # or one rank could answer between the closing of two sockets
        proxy.cut()
        wait_for_state(server, run, "stopped")
        proxy.flowing.set()
        proxy.plugged = True
        wait_for_status("wait for rank 0, busy")
        cue(job, "saved")
        assert job.wait() == [0, 0, 0]
        wait_for_state(server, run, "finished")
    assert (len(server.runs(job)), server.alerts(job)) == (1, [])


@contextlib.contextmanager
def full_disk(request, server):
    """No file can be written to, which SQLite meets as it would a disk without room."""
    _, most = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (0, most))
    yield "disk I/O error"
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (most, most))


@contextlib.contextmanager
def locked_file(request, server):
    with contextlib.closing(sqlite3.connect(server.db, isolation_level=None)) as other:
        other.execute("BEGIN EXCLUSIVE")
        yield "database is locked"


@contextlib.contextmanager
def postgresql_down(request, server):
    with request.getfixturevalue("postgresql").down():
        yield "connection"


@pytest.mark.parametrize(
    ("any_db", "trouble"),
    [
        ("sqlite", full_disk),
        ("sqlite", locked_file),
        pytest.param("postgresql", postgresql_down, marks=pytest.mark.integration),
    ],
    indirect=["any_db"],
)
def test_alerts_go_on_without_the_database_and_are_stored_later(
    request, own_server, any_db, trouble, rank, sockets, job, tmp_path
):
    server = own_server
    with Job(SCRIPTS / "counting.py", 1, server.url, tmp_path) as live:
        run = server.wait_for_run(live, state="running")["id"]
        wait_for_history(server, run)
        with trouble(request, server) as cause:
            rank().join().fail()
            alert = server.wait_for_alert(job, "rank_gone")
            assert not alert["stored"]
            wait_until(lambda: cause in (server.get("/healthz")["problem"] or ""), "the cause")
            assert server.get("/healthz")["status"] == "degraded"
            assert "Cannot write to the database" in receive(sockets(server, "live"))["problem"]
            assert alert["summary"] in rankwatch(server, "alerts", "--job", job).stdout
            assert server.runs(live)[0]["step"] <= noted(live, "steps")
        wait_until(lambda: server.alerts(job)[0]["stored"], "a stored alert")
        wait_until(lambda: server.get("/healthz")["status"] == "ok", "a healthy server")
        wait_for_history(server, run)
        assert_whole(server, run)
    server.kill()
    server.start()
    assert [each["id"] for each in server.alerts(job)] == [alert["id"]]
