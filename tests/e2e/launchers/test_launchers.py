"""Under any launcher, the processes that train are one run, and nothing else is."""

import pytest

from tests.e2e.launchers.commands import LOOP, PYTHON, SCRIPTS, TORCHRUN, assert_one_run
from tests.support.processes import free_port, wait_until


def srun(task, tasks):
    return {
        "SLURM_JOB_ID": 7,
        "SLURM_STEP_ID": 0,
        "SLURM_PROCID": task,
        "SLURM_STEP_NUM_TASKS": tasks,
        "SLURM_JOB_NAME": "bash",
    }


def test_srun_torchrun_on_two_nodes(server, run):
    flags = ["--nnodes=2", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    flags.append(f"--master-port={free_port()}")
    nodes = [
        run(TORCHRUN, *flags, f"--node-rank={n}", LOOP, RANKWATCH_JOB="two-nodes", **srun(n, 2))
        for n in (0, 1)
    ]
    assert_one_run(server, nodes, 4)


def test_an_elastic_restart_is_a_new_run(server, run):
    torchrun = PYTHON, "-m", "torch.distributed.run", f"--master-port={free_port()}"
    # Some clusters number their nodes in RANK, for the launcher to read.
    env = {"FAULT": "crash once", "RANK": 0, "WORLD_SIZE": 1}
    job = run(*torchrun, "--nproc-per-node=2", "--max-restarts=1", LOOP, **env)
    wait_until(lambda: [r["ranks_seen"] for r in server.runs(job)] == [2], job.output)
    job.release()

    assert job.wait() == 0, job.output()
    wanted = [("finished", 2), ("failed", 2)]
    wait_until(
        lambda: [(r["state"], r["ranks_seen"]) for r in server.runs(job)] == wanted,
        lambda: server.runs(job),
    )
    assert server.wait_for_alert(job, "rank_gone")["culprits"] == [1]


def test_slurm_tasks_are_ranks_whenever_they_set_master_addr(server, run):
    tasks = [
        run(PYTHON, LOOP, RANKWATCH_JOB="tasks", MASTER_ADDR=address, **srun(n, 2))
        for n, address in enumerate([None, "node1"])
    ]
    assert_one_run(server, tasks, 2)


def test_a_slurm_task_that_raises_before_it_trains_is_named(run):
    job = run(PYTHON, "-c", "raise OSError('no data')", **srun(1, 2))
    assert job.wait() == 1
    assert "Rank 1 raised OSError" in job.output()


def test_slurm_tasks_that_spawn_are_not_ranks(server, run):
    env = {"RANKWATCH_JOB": "spawners", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
    tasks = [run(PYTHON, SCRIPTS / "spawner.py", **env, **srun(n, 2)) for n in (0, 1)]
    assert_one_run(server, tasks, 4)


def test_a_lone_script_behind_a_python_wrapper(server, run):
    wrapper = "import subprocess, sys; subprocess.run([sys.executable, sys.argv[1]])"
    job = run(PYTHON, "-c", wrapper, LOOP, SLURM_PROCID=0, SLURM_JOB_ID=7)  # as under sbatch
    assert_one_run(server, [job], 1)


@pytest.mark.parametrize(
    "env", [{}, {"SETS_RANK": 1}, {"RANK": 0, "WORLD_SIZE": 1}], ids=["lone", "sets", "given"]
)
def test_helpers_and_workers_are_not_ranks(server, run, env):
    assert_one_run(server, [run(PYTHON, SCRIPTS / "helpers.py", **env)], 1)
