"""The server works with the oldest libraries that it allows, and with a changed uvicorn."""

import os
import re
import sys
from importlib.metadata import requires
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.e2e.hook.cues import SCRIPTS, cue, seen
from tests.support import environments
from tests.support.job import Job
from tests.support.processes import wait_until
from tests.support.server import Server

ROOT = Path(__file__).parents[2]
CHANGED_UVICORN = """
import uvicorn.server
from rankwatch_server.cli import main
make = uvicorn.server.ServerState.__init__
class Connections(list):
    add = list.append
    def discard(self, each):
        self[:] = [other for other in self if other is not each]
    remove = discard
def init(state):
    make(state)
    state.connections = Connections()
uvicorn.server.ServerState.__init__ = init
main()
"""


def assert_it_serves(server, folder, env=None):
    with Job(
        SCRIPTS / "endings.py", 1, server.url, folder, {"ENDING": "raise", **(env or {})}
    ) as job:
        alert = server.wait_for_alert(job, "rank_gone")
        wait_until(lambda: server.alerts(job)[0]["stored"], "a stored alert")
    assert "loss is nan" in alert["summary"]
    for path in "/", "/metrics", "/openapi.json", f"/api/v1/runs/{alert['run']}/export":
        assert server.http.get(path).is_success, path
    assert "Traceback" not in server.log.read_text()


@pytest.mark.integration
def test_the_lowest_allowed_versions(tmp_path):
    env = environments.variables("lowest")
    env["PYTHONPATH"] += f"{os.pathsep}{ROOT / 'server'}"
    with Server(tmp_path, command=[env["PYTHON"], "-m", "rankwatch_server"], env=env) as server:
        assert_it_serves(server, tmp_path, env)


def test_ranks_are_served_through_asgi_if_uvicorn_is_not_as_expected(tmp_path):
    with Server(tmp_path, command=[sys.executable, "-c", CHANGED_UVICORN]) as server:
        assert "served through ASGI" in server.log.read_text()
        assert_it_serves(server, tmp_path)
        with Job(SCRIPTS / "other_clock.py", 2, server.url, tmp_path) as job:
            seen(server, job, 1, lambda rank: rank["steps"])
            job.processes[1].kill()
            assert server.wait_for_alert(job, "rank_gone")["culprits"] == [1]
            wait_until(lambda: "rank_gone" in job.output(0), "the server's notice")
            cue(job, "stop")


def test_the_images_constraints_pin_all_that_it_needs():
    text = (ROOT / "deploy" / "constraints.txt").read_text()
    pins = dict(re.findall(r"^(\S+)==(\S+)$", text, re.MULTILINE))
    needs = [Requirement(each) for each in requires("rankwatch")]
    for extra in "postgresql", "apprise":
        for need in needs:
            if need.marker is None or need.marker.evaluate({"extra": extra}):
                assert pins[canonicalize_name(need.name)] in need.specifier, need
