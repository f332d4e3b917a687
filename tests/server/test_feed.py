"""The WebSocket that dashboards follow."""

import pytest
from websockets.exceptions import ConnectionClosed

from tests.harness.processes import wait_until
from tests.server.wire import receive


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
