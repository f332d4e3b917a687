"""Who can look at a rank, and at what else. The scenarios have the server as their witness."""

import contextlib
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from rankwatch.witness.examination import examine
from tests.e2e.hook.cues import SCRIPTS as HOOK_SCRIPTS
from tests.e2e.hook.cues import seen
from tests.e2e.launchers.commands import Command
from tests.e2e.server.wire import Rank, open_socket
from tests.support.job import Job
from tests.support.processes import free_port, wait_until
from tests.support.server import Server

FAULTY = Path(__file__).with_name("scripts") / "faulty.py"
FILES = Path(f"/tmp/rankwatch-{os.getuid()}")
RENAMED = """
import socket
socket.gethostname = lambda: "login-node"
from rankwatch_server.cli import main
main()
"""


@pytest.fixture
def far_server(tmp_path):
    """It takes itself to be on another host than the ranks."""
    with Server(tmp_path, command=[sys.executable, "-c", RENAMED]) as running:
        yield running


@pytest.mark.parametrize(
    ("fault", "kind", "cause", "code"),
    [
        ("stop", "rank_stalled", "stopped", "SIGSTOP"),
        ("crash", "rank_gone", "crashed", "string_at"),
    ],
)
def test_a_neighbour_looks_where_the_server_cannot(fault, kind, cause, code, far_server, tmp_path):
    with Job(FAULTY, 2, far_server.url, tmp_path, {"FAULT": fault}) as job:
        alert = far_server.wait_for_alert(job, kind)
    assert (alert["culprits"], alert["cause"]) == ([1], cause)
    assert code in alert["location"]["code"]


def test_the_launcher_looks_at_a_rank_without_neighbours(far_server, tmp_path):
    env = {"RANKWATCH_URL": far_server.url, "FAULT": "crash", "RANK": 0, "WORLD_SIZE": 1}
    env |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
    with Command(["--", sys.executable, FAULTY], tmp_path, env) as command:
        command.wait()
        assert "Rank 0 crashed with SIGSEGV at faulty.py" in command.output()


@pytest.fixture
def bystander(tmp_path):
    """A Python of this user's that is no rank."""
    script = tmp_path / "private.py"
    script.write_text("import time\ntime.sleep(600)\n")
    with subprocess.Popen([sys.executable, script]) as process:
        yield process
        process.kill()


def file_of(pid):
    def find():
        for path in FILES.glob("*.json"):
            with contextlib.suppress(FileNotFoundError):  # another test's rank has just ended
                if f'"pid": {pid},' in path.read_text():
                    return path
        return None

    return wait_until(find, "the rank's file")


def test_a_forged_pid_host_or_id_shows_no_other_process(server, launch, bystander):
    other = launch(HOOK_SCRIPTS / "counting.py", 1)
    stolen = file_of(seen(server, other)["pid"]).stem
    claims = [
        {"pid": bystander.pid, "process": "0" * 16},
        {"pid": bystander.pid, "process": f"../rankwatch-{os.getuid()}/{stolen}"},
        {"pid": other.processes[0].pid, "process": stolen},
    ]
    job = f"forged-{stolen}"
    for number, claim in enumerate(claims):
        with open_socket(server, f"ingest?job={job}") as connection:
            rank = Rank(connection, job, number, 4, host=socket.gethostname(), **claim)
            run = rank.join(steps=5).run
    wait_until(lambda: server.get(f"runs/{run}/suspects")["ranks"], "the ranks to be missed")
    server.wait_for_run(job, state=["failed", "stopped"])
    told = server.http.get(f"/api/v1/runs/{run}/export").text + json.dumps(server.alerts(job))
    assert "private.py" not in told
    assert "counting.py" not in told
    assert [examine(claim["process"], run, None) for claim in claims] == [None] * 3


def test_a_pid_that_is_used_again_is_not_looked_at(server, launch, bystander):
    job = launch(HOOK_SCRIPTS / "counting.py", 1)
    path, run = file_of(seen(server, job)["pid"]), server.wait_for_run(job)["id"]
    assert any("counting.py" in frame.file for frame in examine(path.stem, run, None).frames)
    job.kill()
    reused = {"pid": bystander.pid, "started": "1"}
    path.write_text(json.dumps(json.loads(path.read_text()) | reused))
    sighting = examine(path.stem, run, None)
    path.unlink()
    assert (sighting.state, sighting.frames) == ("dead", [])
