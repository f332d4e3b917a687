"""Servers that die, freeze and come back, on real PostgreSQL behind real nginx."""

import contextlib
import secrets
from pathlib import Path
from urllib.parse import quote

import pytest
from playwright.sync_api import expect
from websockets.exceptions import ConnectionClosed

from tests.e2e.hook.cues import cue
from tests.e2e.notifying.incident import Troubled
from tests.e2e.server.wire import Rank, open_socket, receive, wait_for_state
from tests.support.job import Job
from tests.support.processes import PATIENCE_S, wait_until

pytestmark = pytest.mark.integration


@pytest.fixture
def rank(cluster):
    with contextlib.ExitStack() as sockets:

        def connect(job, rank=0, world_size=1, to=cluster.front, **more):
            socket = sockets.enter_context(open_socket(to, f"ingest?job={quote(job)}"))
            return Rank(socket, job, rank, world_size, **more)

        yield connect


def ids(items):
    return [item["id"] for item in items]


def test_a_hung_gloo_job_outlives_its_server(cluster, tmp_path):
    front = cluster.front
    with Job(Path(__file__).with_name("stalls_on_cue.py"), 2, cluster.url, tmp_path) as job:
        run = front.wait_for_run(job, state="running")["id"]
        cue(job, "stall")
        alert = front.wait_for_alert(job, "rank_stalled")["id"]
        cluster.notices(run, 1)
        cluster.wait_until_sent_is_stored()

        cluster.judge_of(run, 2).kill()
        cluster.judge_of(run, 2)
        for server in (front, *cluster.awake):
            assert ids(server.alerts(job, state="firing")) == [alert]
        cue(job, "resume")
        cluster.notices(run, 2)
        cue(job, "stop")
        assert job.wait() == [0, 0]

    for server in (front, *cluster.awake):
        wait_for_state(server, run, "finished")
        assert (ids(server.runs(job)), ids(server.alerts(job))) == ([run], [alert])
    assert cluster.notices(run, 2) == [("fired", alert), ("resolved", alert)]


def test_a_late_rank_at_a_server_that_came_back_brings_the_others_to_it(cluster, rank):
    first = rank("split", 0, 2).join(steps=1)
    home = cluster.judge_of(first.run, 1)
    for server in cluster.servers:
        server.wait_for_run("split")
    home.kill()
    again = rank("split", 0, 2, process=first.hello["process"], run=first.run).join(steps=2)
    assert again.run == first.run
    stand_in = cluster.judge_of(first.run, 1)
    home.start()
    assert cluster.judge_of(first.run, 1) is stand_in

    assert rank("split", 1, 2, to=home).join(steps=2).run == first.run
    with pytest.raises(ConnectionClosed):
        wait_until(lambda: not receive(again.socket), "the stand-in to hang up")

    rank("split", 0, 2, home, process=first.hello["process"], run=first.run).join(steps=3)
    assert cluster.judge_of(first.run, 2) is home
    assert ids(cluster.front.runs("split")) == [first.run]
    assert cluster.front.alerts("split") == []


def test_a_frozen_server_gives_way_and_doubles_nothing_when_it_thaws(cluster):
    with Troubled(cluster.front) as job:
        job.stall(1)
        ((_, alert),) = cluster.notices(job.run, 1)
        cluster.wait_until_sent_is_stored()
        home = cluster.judge_of(job.run, 3)
        with cluster.frozen(home):
            cluster.judge_of(job.run, 0)
            job.escalate()
        assert cluster.judge_of(job.run, 3) is home
        cluster.notices(job.run, 2)
        job.recover()
        notices = cluster.notices(job.run, 3)
    assert notices == [("fired", alert), ("escalated", alert), ("resolved", alert)]
    assert "another server has taken the job over" in home.log.read_text()
    for server in cluster.servers:
        assert (ids(server.runs(job)), ids(server.alerts(job))) == ([job.run], [alert])


def test_runs_that_no_rank_comes_back_to_are_adopted(cluster, rank):
    dying = cluster.servers[0]
    silent, failed = (rank(job, to=dying).join(steps=1) for job in ("orphan", "wreck"))
    failed.fail()
    ((_, alert),) = cluster.notices(failed.run, 1)
    cluster.wait_until_sent_is_stored()
    cluster.servers[1].wait_for_run("orphan")
    dying.kill()

    assert cluster.front.get(f"runs/{silent.run}")["state"] == "running"
    cluster.judge_of(failed.run, 1, "run_alert")
    assert cluster.front.http.delete(f"/api/v1/runs/{failed.run}").status_code == 204
    assert cluster.notices(failed.run, 2) == [("fired", alert), ("resolved", alert)]
    wait_for_state(cluster.front, silent.run, "stopped")
    assert cluster.front.alerts("orphan") == []


def test_any_server_answers_for_a_run_and_nginx_finds_its_judge(cluster, rank, browser):
    judge, other, _ = cluster.servers
    front, mine = cluster.front, rank("a job", to=judge).join(steps=1)
    path = f"/api/v1/runs/{mine.run}"
    other.wait_for_run("a job")
    export = other.http.get(f"{path}/export").content
    assert other.http.post("/api/v1/runs/import", content=export).status_code == 409
    assert other.http.delete(path).status_code == 409
    assert front.http.get("/api/v1/runs/nothing").json()["detail"] == "There is no run 'nothing'."
    with open_socket(other, "live") as feed:
        wait_until(lambda: mine.run in ids(receive(feed)["runs"]), "the run in another's feed")

    mine.report(steps=7)
    wait_until(lambda: judge.get(f"{path}/ranks/0")["steps"] == 7, "the judge to show the step")
    for _ in cluster.servers:  # without a job, nginx starts with each in turn
        assert front.get(f"{path}/ranks/0")["steps"] == 7
    wait_until(lambda: receive(mine.socket).get("want") == "evidence", "a request for evidence")

    with browser.new_context() as context:
        page = context.new_page()
        page.goto(f"{cluster.url}/?run={mine.run}")
        expect(page.locator("#connection")).to_have_text("Connected", timeout=PATIENCE_S * 1000)
        mine.fail("loss is nan")
        verdict = page.get_by_role("region", name="Verdict")
        expect(verdict).to_contain_text("loss is nan", timeout=PATIENCE_S * 1000)

    assert "loss is nan" in wait_for_state(other, mine.run, "failed")["alert"]["summary"]
    assert other.http.delete(path).status_code == 409
    assert front.http.delete(path).status_code == 204
    assert [server.http.get(path).status_code for server in cluster.servers] == [404] * 3


def test_a_name_that_postgresql_cannot_index_is_refused(cluster):
    with open_socket(cluster.front, "ingest?job=long") as socket:
        Rank(socket, secrets.token_hex(2000)).introduce()
        with pytest.raises(ConnectionClosed, match="name is over 2000 bytes"):
            receive(socket)


def test_judging_goes_on_while_the_database_is_down(cluster, postgresql):
    with Troubled(cluster.front) as old:
        home = cluster.judge_of(old.run, 3)
        with contextlib.ExitStack() as jobs:
            with postgresql.down():
                new = jobs.enter_context(Troubled(cluster.front))
                for job in (old, new):
                    job.stall(1)
                alerts = {job: cluster.notices(job.run, 1)[0][1] for job in (old, new)}
                shown = wait_until(lambda: cluster.front.get(f"runs/{new.run}")["alert"], "it")
                assert (shown["id"], shown["stored"]) == (alerts[new], False)
            for job, alert in alerts.items():
                for server in cluster.servers:
                    assert server.wait_for_alert(job, "rank_stalled")["id"] == alert
                job.recover()
                assert cluster.notices(job.run, 2) == [("fired", alert), ("resolved", alert)]
            assert cluster.judge_of(old.run, 3) is home
