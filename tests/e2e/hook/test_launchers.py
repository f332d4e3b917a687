"""However a job is launched, and wherever it calls ``watch()``, it is one run."""

import pytest

from tests.e2e.hook.cues import SCRIPTS, STRICT, noted, pick, seen

NO_RANK = {"RANK": None, "LOCAL_RANK": None, "WORLD_SIZE": None, "MASTER_ADDR": None}


def assert_one_run(server, job, world_size):
    assert set(job.wait()) == {0}, job.output()
    for number in range(world_size):
        rank = seen(server, job, number, exit_code=0)
        assert rank["pid"] == noted(job, "pid", number)
        assert pick(rank, "batches", "collectives", "gaps") == (4, 4, [])
    server.wait_for_run(job, state="finished")
    (run,) = server.runs(job)
    assert pick(run, "world_size", "ranks_seen") == (world_size, world_size)
    assert server.alerts(job) == []
    assert "[rankwatch]" not in job.output()


def test_plain_variables(server, launch):
    assert_one_run(server, launch(SCRIPTS / "placed.py", 3, STRICT), 3)


def test_torchrun(server, launch):
    assert_one_run(server, launch(SCRIPTS / "torchrun.py", 1, NO_RANK), 3)


@pytest.mark.parametrize("watch", ["top", "worker"])
@pytest.mark.parametrize("method", ["spawn", "fork"])
def test_mp_spawn(server, launch, method, watch):
    job = launch(SCRIPTS / "spawned.py", 1, NO_RANK | {"METHOD": method, "WATCH": watch})
    assert_one_run(server, job, 2)


def test_a_lone_script_is_a_run_of_one_rank(server, launch):
    job = launch(SCRIPTS / "counting.py", 1, NO_RANK)
    assert server.wait_for_run(job, state="running")["world_size"] == 1


def test_loader_workers_are_not_ranks_and_do_not_keep_a_killed_rank_alive(server, launch):
    job = launch(SCRIPTS / "loader_workers.py", 2)
    for number, process in enumerate(job.processes):
        worker = f"loader worker 0 (pid {noted(job, 'worker', number)})"

        def shows_the_worker(rank, worker=worker):
            return worker in [stack["name"] for stack in rank["stacks"]]

        seen(server, job, number, shows_the_worker, pid=process.pid, steps=3, batches=3)
    assert len(server.runs(job)) == 1

    job.processes[0].kill()  # its forked worker is stuck in a fetch, and lives on
    seen(server, job, 0, state="gone")
