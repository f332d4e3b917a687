import contextlib

import pytest

from tests.harness.job import Job
from tests.harness.server import Server


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server")) as running:
        yield running
    assert "Traceback" not in running.log.read_text()


@pytest.fixture
def launch(server, tmp_path):
    with contextlib.ExitStack() as jobs:

        def start(script, ranks, env=None, world_size=None):
            return jobs.enter_context(Job(script, ranks, server.url, tmp_path, env, world_size))

        yield start
