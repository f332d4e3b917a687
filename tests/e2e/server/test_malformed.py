"""A bad message closes its own connection with a reason, and harms no other."""

import json

import pytest

from tests.e2e.server.wire import refusal, wait_for_run


def report(**fields):
    return json.dumps({"report": {"rank": 0, "clock_s": 1} | fields})


def test_bad_messages_close_only_their_own_connection(server, rank, job):
    neighbour = rank(1, 2).join(steps=1)
    messages = [
        ("not json", "malformed"),
        (b"\xff\xfe", "malformed"),
        ("", "malformed"),
        ("[]", "malformed"),
        ("{}", "neither a hello nor a report"),
        (report(steps="many"), "steps"),
        (report(steps=2**70), "steps"),
        (report(quiet_s=float("nan")), "malformed"),
        (report(activity={"doing": "dancing"}), "dancing"),
        (report(gaps=["x" * 5000]), "gaps"),
        (report(rank=1), "before its hello"),
    ]
    for message, reason in messages:
        sender = rank(0, 2, process="the same").join(steps=1)
        sender.socket.send(message)
        code, given = refusal(sender.socket)
        assert code == 1008
        assert reason in given
        neighbour.report(steps=1)

    neighbour.report(steps=2)
    wait_for_run(server, neighbour.run, step=2, state="running")
    assert server.get(f"runs/{neighbour.run}/ranks/0")["state"] == "unobserved"
    assert server.alerts(job) == []


@pytest.mark.parametrize(
    ("hello", "reason"),
    [
        ({"rank": 2, "world_size": 2}, "rank 2 is not in a world of 2"),
        ({"world_size": 10**9}, "the world size must be"),
        ({"version": 99}, "upgrade the server"),
    ],
)
def test_an_impossible_hello_opens_no_run(server, rank, job, hello, reason):
    code, given = refusal(rank(**hello).introduce().socket)
    assert code == 1008
    assert reason in given
    assert server.runs(job) == []


def test_fields_from_a_newer_hook_are_ignored(server, rank):
    newer = rank(colour="blue").join(steps=3, temperature=71)
    assert wait_for_run(server, newer.run, state="running")["step"] == 3
