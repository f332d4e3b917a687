"""Notices from a real server."""

import socket

import pytest
import sqlalchemy as sa

from tests.e2e.notifying.incident import QUICK, Troubled, metric, wait_for_metric
from tests.e2e.notifying.receivers import SECRET, mailbox
from tests.e2e.server.wire import Rank, open_socket
from tests.support.postgresql import Postgresql
from tests.support.processes import free_port, wait_until
from tests.support.server import Server


def stored(server):
    url = str(server.db).replace("postgresql:", "postgresql+psycopg:")
    engine = sa.create_engine(url if "://" in url else f"sqlite:///{url}", poolclass=sa.NullPool)
    with engine.connect() as connection:
        return dict(connection.execute(sa.text("SELECT id, state FROM notices")).all())


def events(messages):
    return [(message["event"], message["alert"]["severity"]) for message in messages]


def test_one_incident_at_every_kind_of_target(tmp_path, receiver):
    stored_first = []

    def look_into_the_database(body):
        stored_first.append(stored(server).get(body["id"]))
        return 200

    hook, slack, refusing = receiver(look_into_the_database), receiver(), receiver(404)
    name = "<!channel> a&b\n@everyone <b>"
    with socket.create_server(("127.0.0.1", 0)) as mute, mailbox() as (port, mails):
        flags = [
            *("--webhook", f"http://127.0.0.1:{mute.getsockname()[1]}/{SECRET}"),
            *("--webhook", f"http://me:{SECRET}@127.0.0.1:{free_port()}/"),
            *("--webhook", refusing.url, "--webhook", hook.url),
            *("--slack", slack.url, "--slack-severity", "critical"),
            *("--apprise", f"mailto://127.0.0.1:{port}?from=a@localhost&to=b@localhost"),
            *("--apprise", f"json://127.0.0.1:{free_port()}/{SECRET}"),
        ]
        with Server(tmp_path, *QUICK, *flags) as server, Troubled(server, name) as job:
            job.stall(1)
            (fired,) = hook.wait_for(1)
            assert metric(server, "run_alert", kind="rank_stalled", run=job.run) == 1
            assert metric(server, "alerts_firing", severity="critical") == 0
            assert metric(server, "rank_steps_total", rank="2") is not None
            assert "rankwatch_rank_" not in server.http.get("/metrics").text
            job.escalate()
            hook.wait_for(2)
            job.recover()
            hook.wait_for(3)
            wait_for_metric(server, "notices_sent_total", 2, target="slack-1")
            wait_for_metric(server, "notices_sent_total", 3, target="apprise-1")
            wait_for_metric(server, "notices_dropped_total", 3, target="webhook-3")
            for dead in ("webhook-1", "webhook-2", "apprise-2"):
                assert metric(server, "notices_waiting", target=dead) == 3
            paths = ("/metrics", "/healthz", "/openapi.json", "/api/v1/alerts", "/api/v1/runs")
            shown = "".join(server.http.get(path).text for path in paths)

    assert events(hook.taken()) == [
        ("fired", "warning"),
        ("escalated", "critical"),
        ("resolved", "critical"),
    ]
    assert stored_first == ["waiting"] * 3
    assert fired["url"] == f"{server.url}/?run={job.run}"
    assert (fired["alert"]["culprits"], fired["alert"]["waiting"]) == ([1], [0, 2])
    assert fired["alert"]["stored"]
    assert "evidence" not in fired["alert"]
    assert len(refusing.requests) == 3

    first, last = slack.taken()
    assert first["text"].startswith("CRITICAL rank_stalled in &lt;!channel&gt; a&amp;b")
    assert last["text"].startswith("RESOLVED")
    *texts, link = (block["text"] for block in first["blocks"])
    assert {text["type"] for text in texts} == {"plain_text"}
    assert link["text"] == f"<{fired['url']}|Open the run>"

    assert mails[0]["Subject"].startswith("WARNING rank_stalled in ")
    assert fired["url"] in mails[0].get_body(["plain"]).get_content()
    assert not any("@everyone" in mail["Subject"] for mail in mails)

    log = server.log.read_text()
    assert "cannot notify webhook-2: connection refused" in log
    assert "cannot notify apprise-2" in log
    assert "Traceback" not in log
    assert SECRET not in log + shown
    assert not any(SECRET.encode() in file.read_bytes() for file in tmp_path.glob("rankwatch.db*"))


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.integration)])
def db(request):
    if request.param == "sqlite":
        yield None
    else:
        with Postgresql() as running:
            yield running.create()


def test_after_a_crash_what_waits_is_sent_and_nothing_twice(tmp_path, receiver, db, monkeypatch):
    hook, other = receiver(503), receiver()
    monkeypatch.setenv("RANKWATCH_WEBHOOK", f" {hook.url}  {other.url} ")
    flags = "--survivors-s", 0, "--public-url", "https://watch.example/ours/"
    with Server(tmp_path, *flags, db=db) as server:
        with open_socket(server, "ingest?job=nan") as connection:
            Rank(connection, "nan").join().fail()
        wait_until(
            lambda: hook.requests and "sent" in stored(server).values(), server.log.read_text
        )
        server.kill()
        hook.status = 200
        server.start()
        (fired,) = hook.wait_for(1)
        server.http.delete(f"/api/v1/runs/{fired['alert']['run']}").raise_for_status()
        wait_until(lambda: not stored(server), "the incident's rows to go")

    assert fired["id"] == hook.requests[0].body["id"]
    assert fired["url"] == f"https://watch.example/ours/?run={fired['alert']['run']}"
    assert events(hook.taken()) == [("fired", "critical"), ("resolved", "critical")]
    assert events(other.taken()) == events(hook.taken())
    assert "Traceback" not in server.log.read_text()
