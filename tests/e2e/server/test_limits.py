"""The limits of docs/api.md: a message just within one is taken, and one past it is refused."""

import contextlib
import json

import pytest
from websockets.exceptions import ConnectionClosed

from rankwatch.protocol import MAX_WORLD_SIZE, VERSION, Hello
from rankwatch_server.ingest import limits
from rankwatch_server.ingest.limits import RefusedError
from rankwatch_server.live.registry import Registry
from rankwatch_server.settings import Settings
from tests.e2e.server.wire import refusal, wait_for_run

FRAME = {"file": "train.py", "line": 1, "function": "f"}
OP = {"group": "g", "channel": "g", "name": "all_reduce"}
LISTS = {
    "passes": lambda n: {"passes": [{"number": i, "loader": i} for i in range(n)]},
    "groups": lambda n: {"groups": [{"id": str(i), "name": "", "members": []} for i in range(n)]},
    "lanes": lambda n: {"lanes": dict.fromkeys(map(str, range(n)), 1)},
    "recent": lambda n: {"evidence": {"recent": [OP | {"number": i} for i in range(n)]}},
    "stacks": lambda n: {"stacks": [{"name": "thread", "frames": []}] * n},
    "frames": lambda n: {"stacks": [{"name": "thread", "frames": [FRAME] * n}]},
}


def padded(filler):
    return '{"report": {"rank": 0, "clock_s": 1, "steps": 2, "unknown": ' + filler + "}}"


@pytest.mark.parametrize("name", LISTS)
def test_the_length_of_a_list(server, rank, name):
    most = limits.MAX_ITEMS_OF[name]
    sender = rank().join(steps=2, **LISTS[name](most))
    wait_for_run(server, sender.run, step=2)
    sender.report(**LISTS[name](most + 1))
    code, reason = refusal(sender.socket)
    assert (code, reason.partition(":")[0]) == (1008, "over a limit")
    assert f"<= {most} " in reason
    assert name in reason


@pytest.mark.parametrize(
    ("within", "past", "words"),
    [
        (json.dumps("x" * 1_000_000), json.dumps("x" * 1_100_000), "limit of 1048576 bytes"),
        ("[" * 500 + "]" * 500, "[" * 400_000 + "]" * 400_000, "nested too deeply"),
    ],
    ids=["size", "nesting"],
)
def test_the_size_and_nesting_of_a_message(server, rank, job, within, past, words):
    sender = rank().join()
    sender.socket.send(padded(within))
    wait_for_run(server, sender.run, step=2)
    sender.socket.send(padded(past))
    assert words in refusal(sender.socket)[1]
    assert wait_for_run(server, sender.run, state="stopped")["alert"] is None


def test_the_rate_of_messages(server, rank):
    sender = rank().join()
    for step in range(2001):
        sender.report(steps=step)
    wait_for_run(server, sender.run, step=2000)
    with contextlib.suppress(ConnectionClosed):
        for step in range(10**6):
            sender.report(steps=step)
    assert "100 messages a second" in refusal(sender.socket)[1]


def admit(registry, number, world_size):
    hello = Hello(VERSION, "process", f"job-{number}", "launch", 0, world_size, 0.0)
    return registry.admit(hello, lambda reply: None, 0.0)


@pytest.mark.parametrize(
    ("runs", "world_size", "words"),
    [(limits.MAX_LIVE_RUNS, 1, "10,000 live runs"), (4, MAX_WORLD_SIZE, "1,048,576 ranks")],
)
def test_the_live_runs_and_their_ranks(runs, world_size, words):
    registry = Registry(Settings())
    seats = [admit(registry, number, world_size) for number in range(runs)]
    with pytest.raises(RefusedError, match=words):
        admit(registry, runs, 1)
    assert admit(registry, 0, world_size).run is seats[0].run
    registry.remove(seats[0].run)
    assert admit(registry, runs, 1).run.snapshot.job == f"job-{runs}"
