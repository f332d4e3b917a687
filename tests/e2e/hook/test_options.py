"""The variables that switch probes off, name the user's code and log what the hook does."""

import pytest

from tests.e2e.hook.cues import SCRIPTS, cue, line_of, seen


def test_probes_are_switched_off_visibly(server, launch):
    env = {"RANKWATCH_DISABLE_PROBES": "Optimizer-Steps, stacks,", "PATTERN": "fifty in each step"}
    job = launch(SCRIPTS / "many_optimizers.py", 1, env)
    assert (job.wait(), job.output()) == ([0], "")
    rank = seen(server, job, exit_code=0, steps=0, batches=2)
    assert [gap.split()[1] for gap in rank["gaps"]] == ["stacks", "optimizer_steps"]


def test_a_probe_that_does_not_exist_is_named_with_those_that_do(server, launch):
    job = launch(SCRIPTS / "counting.py", 1, {"RANKWATCH_DISABLE_PROBES": "loader"})
    cue(job, "stop")
    assert job.wait() == [0]
    (line,) = job.output().splitlines()
    assert "'loader'" in line
    assert "loaders" in line
    server.wait_for_run(job, state="finished")


@pytest.mark.parametrize(
    ("own", "file", "line"),
    [
        ("", "in_a_package.py", line_of("in_a_package.py", "trainer.Config()")),
        ("other, trainer", "trainer.py", 5),
        ("./site-packages/", "stage.py", line_of("stage.py", "time.sleep")),
    ],
)
def test_an_installed_package_counts_as_the_users_code_if_it_is_named(
    server, launch, own, file, line
):
    job = launch(SCRIPTS / "in_a_package.py", 1, {"RANKWATCH_OWN_CODE": own})
    location = seen(server, job, doing="polling")["location"]
    assert (location["file"].rpartition("/")[2], location["line"]) == (file, line)


def test_the_debug_log_says_what_the_hook_does(launch):
    env = {"RANKWATCH_DEBUG": "1", "PATTERN": "fifty in each step"}
    job = launch(SCRIPTS / "many_optimizers.py", 1, env)
    assert job.wait() == [0]
    assert all(line.startswith("[rankwatch] debug") for line in job.output().splitlines())
    for words in "the loaders probe is attached", "rank 0 of 1", "connected to http":
        assert words in job.output()
