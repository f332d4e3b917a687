"""The WebSocket that dashboards follow."""

import socket

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from tests.e2e.server.wire import receive
from tests.support.processes import wait_until

#: With one message unread, it takes no more from its socket.
DEAF = {"max_queue": 1, "ping_interval": None, "proxy": None}


def test_the_feed_follows_one_jobs_runs(server, sockets, rank, job):
    feed = sockets(server, f"live?job={job}")
    assert receive(feed)["runs"] == []
    rank(job=f"other-{job}").join(steps=1)
    mine = rank().join(steps=4)

    runs = wait_until(lambda: receive(feed)["runs"], "the run in the feed")
    assert [(run["id"], run["step"]) for run in runs] == [(mine.run, 4)]


def test_the_feed_follows_one_run_to_its_alert(server, sockets, rank, job):
    mine = rank().join(steps=4)
    feed = sockets(server, f"live?job={job}&run={mine.run}")
    assert receive(feed)["run"]["alert"] is None
    mine.fail("loss is nan")

    alert = wait_until(lambda: receive(feed)["run"]["alert"], "the alert in the feed")
    assert "loss is nan" in alert["summary"]
    assert alert["id"] == server.alerts(job)[0]["id"]


def test_the_feed_of_an_unknown_run_closes_with_a_reason(server, sockets):
    with pytest.raises(ConnectionClosed) as closed:
        receive(sockets(server, "live?run=nothing"))
    assert (closed.value.rcvd.code, closed.value.rcvd.reason) == (4404, "no such run")


def test_a_browser_that_stops_reading_holds_up_nobody(own_server, sockets, rank, job):
    for number in range(60):  # so that each message is large
        rank(job=f"{'x' * 4000}{number}").join(steps=1)
    with socket.socket() as raw:
        raw.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        raw.connect(("127.0.0.1", own_server.port))
        with connect(f"ws://127.0.0.1:{own_server.port}/api/v1/live", sock=raw, **DEAF) as deaf:
            feed = sockets(own_server, f"live?job={job}")
            for _ in range(5):
                receive(feed)
            rank().join().fail()
            wait_until(lambda: any(run["alert"] for run in receive(feed)["runs"]), "the alert")
            wait_until(lambda: any(run["alert"] for run in receive(deaf)["runs"]), "it there too")
