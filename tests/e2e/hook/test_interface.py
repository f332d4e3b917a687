"""The calls and variables of docs/hook.md, with no framework."""

import json

import pytest

from tests.e2e.hook.cues import SCRIPTS, cue, line_of, noted, pick, seen


def test_watch_is_idempotent_and_leaves_a_small_footprint(server, launch):
    job = launch(SCRIPTS / "footprint.py", 1)
    assert job.wait() == [0]

    assert noted(job, "imported") == ["rankwatch"]
    assert noted(job, "threads") == [1, 2]
    assert noted(job, "same handlers")
    # A thread that is still inside torch when the interpreter exits can abort the process.
    assert noted(job, "threads at exit") == [1, 1]
    assert job.output() == ""
    assert server.wait_for_run(job, state="finished")["step"] == 1
    assert len(server.runs(job)) == 1
    assert server.runs("another name") == []


def test_a_disabled_hook_does_nothing(server, launch):
    job = launch(SCRIPTS / "footprint.py", 1, {"RANKWATCH_DISABLE": "1"})
    assert job.wait() == [0]

    assert noted(job, "imported") == ["rankwatch"]
    assert noted(job, "threads") == [1, 1]
    assert not noted(job, "patched")
    assert job.output() == ""
    assert server.runs(job) == []


def test_arguments_come_before_the_environment(server, launch, tmp_path):
    name = f"größe/{tmp_path.name} & more"
    arguments = {"url": server.url, "job": name, "rank": 2, "world_size": 3}
    env = {"ARGUMENTS": json.dumps(arguments), "RANKWATCH_URL": "not a URL"}
    job = launch(SCRIPTS / "arguments.py", 1, env)
    assert job.wait() == [0]

    run = server.wait_for_run(name)
    assert run["world_size"] == 3
    assert server.get(f"runs/{run['id']}/ranks/2")["pid"] == job.processes[0].pid


@pytest.mark.parametrize("arguments", [{"rank": 5, "world_size": 2}, {"rank": "x"}, {"url": 80}])
def test_impossible_arguments_cost_one_line(launch, arguments):
    job = launch(SCRIPTS / "arguments.py", 1, {"ARGUMENTS": json.dumps(arguments)})
    assert job.wait() == [0]
    (line,) = job.output().splitlines()
    assert line.startswith("[rankwatch] not watching this process")


def test_facts_stated_by_hand(server, launch):
    job = launch(SCRIPTS / "by_hand.py", 2)
    (shards,) = seen(server, job, steps=3, batches=3, collectives=3)["loaders"]
    assert pick(shards, "name", "length", "position", "state") == ("shards", 5, 3, "open")

    cue(job, "third shard")
    assert noted(job, "drawn") == [5, ["a", "b", "c"]]
    waiting = seen(server, job, when=lambda rank: rank["pending"], collectives=6)
    assert pick(waiting, "steps", "position", "length", "exhausted") == (5, 3, None, True)
    (vote,) = waiting["pending"]
    assert pick(vote, "name", "group", "number") == ("vote", "world", 6)
    assert vote["location"]["line"] == line_of("by_hand.py", '"vote"')
    seen(server, job, 1, phase="download")

    cue(job, "downloaded")
    assert job.wait() == [0, 0]
    server.wait_for_run(job, state="finished")
    assert server.alerts(job) == []
