"""The files in the shared home cost a job nothing, whatever state they are in."""

import json
import os

import pytest

from tests.e2e.hook.cues import SCRIPTS
from tests.e2e.launchers.commands import PYTHON
from tests.support.job import Job
from tests.support.processes import free_port, wait_until


def name_server(home, url, mode=0o600):
    home.mkdir(exist_ok=True)
    (home / "server.json").write_text(json.dumps({"url": url}))
    (home / "server.json").chmod(mode)


def watched(tmp_path):
    return Job(SCRIPTS / "counting.py", 1, None, tmp_path)


def test_watch_finds_a_server_that_is_named_after_the_job_began(home, server, tmp_path):
    name_server(home, f"127.0.0.1:{free_port()}")
    with watched(tmp_path) as job:
        (line,) = wait_until(job.output, "a line").splitlines()
        assert f"which {home / 'server.json'} names" in line
        name_server(home, server.url)
        server.wait_for_run(job, state="running")
        assert job.output() == f"{line}\n"


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (os.mkfifo, "does not answer"),
        (lambda path: path.write_text("{"), "is damaged"),
        (lambda path: name_server(path.parent, "127.0.0.1:1", 0o666), "others may have written it"),
    ],
)
def test_a_file_that_cannot_be_used_gets_one_line(spoil, words, home, tmp_path):
    home.mkdir()
    spoil(home / "server.json")
    with watched(tmp_path) as job:
        (line,) = wait_until(job.output, "a line").splitlines()
        assert words in line
        assert job.exit_codes() == [None]


def test_a_variable_wins_over_the_file(home, server, launch):
    name_server(home, f"127.0.0.1:{free_port()}")
    job = launch(SCRIPTS / "counting.py", 1)
    server.wait_for_run(job, state="running")
    assert job.output() == ""


def test_the_command_runs_its_job_although_the_home_hangs(home, run):
    home.mkdir()
    os.mkfifo(home / "server.json")
    unset = dict.fromkeys(("RANKWATCH_URL", "RANKWATCH_PORT", "RANKWATCH_DB"))
    job = run("--", PYTHON, "-c", "raise SystemExit(7)", **unset)
    assert job.wait() == 7
    assert job.said() == [f"cannot start a server: {home} does not answer. The job runs unwatched."]
