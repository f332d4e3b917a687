"""The ways in which a hook could change, hang or kill a job."""

from tests.e2e.hook.cues import SCRIPTS, cue, noted, seen

OFF = {"RANKWATCH_DISABLE": "1"}


def hear_from(server, job, times, rank=0):
    steps = 0
    for _ in range(times):
        steps = seen(server, job, rank, lambda now, then=steps: (now["steps"] or 0) > then)["steps"]


def test_weights_and_random_state_are_bit_identical(server, launch):
    plain = launch(SCRIPTS / "seeded.py", 2, OFF)
    cue(plain, "observed")
    assert plain.wait() == [0, 0], plain.output()

    watched = launch(SCRIPTS / "seeded.py", 2, {"RANKWATCH_AUDIT": "1"})
    for rank in (0, 1):
        seen(server, watched, rank, lambda rank: rank["recent"], steps=10)
    cue(watched, "observed")
    assert watched.wait() == [0, 0], watched.output()

    for rank in (0, 1):
        assert noted(watched, "state", rank) == noted(plain, "state", rank)
        assert seen(server, watched, rank, steps=30)["gaps"] == []
    assert watched.output() == plain.output()


def test_torch_compile_makes_the_same_graphs_breaks_and_recompiles(server, launch):
    plain = noted(launch(SCRIPTS / "compiled.py", 1, OFF), "outcomes")
    job = launch(SCRIPTS / "compiled.py", 1, {"RANKWATCH_AUDIT": "1"})

    assert all(outcome["graphs"] for outcome in plain.values())
    assert noted(job, "outcomes") == plain
    rank = seen(server, job, exit_code=0)
    assert (rank["steps"], rank["batches"], rank["gaps"]) == (14, 21, [])


def test_a_peers_error_comes_without_waiting_for_the_timeout(server, launch):
    job = launch(SCRIPTS / "peer_leaves.py", 2)
    noted(job, "waiting")
    seen(server, job, 1, lambda rank: rank["recent"])  # the hook has looked into the group
    cue(job, "leave")

    error = seen(server, job, 0, exit_code=1)["error"]
    assert "by peer" in error["message"]
    assert job.processes[1].poll() is None


def test_stacks_are_taken_safely_beside_the_collector_and_leave_it_as_it_was(server, launch):
    job = launch(SCRIPTS / "garbage.py", 2)
    hear_from(server, job, 4)
    cue(job, "stop")
    assert job.wait() == [0, 0]
    assert [noted(job, "collecting", rank) for rank in (0, 1)] == [True, False]


def test_forked_children_neither_hang_nor_disturb_the_rank(server, launch):
    job = launch(SCRIPTS / "forks.py", 1)
    hear_from(server, job, 3)
    assert seen(server, job)["exit_code"] is None
    cue(job, "stop")

    assert job.wait() == [0]
    assert noted(job, "outcomes") == [0]
    assert job.output() == ""
    server.wait_for_run(job, state="finished")
    assert len(server.runs(job)) == 1
