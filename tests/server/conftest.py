import contextlib
import uuid

import pytest

from tests.harness.server import Server
from tests.server.wire import Rank, open_socket


@pytest.fixture
def job():
    return f"job-{uuid.uuid4().hex[:8]}"


@pytest.fixture
def sockets():
    """``sockets(server, path)`` opens a WebSocket for the length of the test."""
    with contextlib.ExitStack() as opened:
        yield lambda server, path: opened.enter_context(open_socket(server, path))


@pytest.fixture
def rank(request, sockets, job):
    """Connects a rank that has yet to say hello, to the test's own server if it has one."""
    name = "own_server" if "own_server" in request.fixturenames else "server"
    server = request.getfixturevalue(name)

    def connect(rank=0, world_size=1, job=job, **more):
        return Rank(sockets(server, f"ingest?job={job}"), job, rank, world_size, **more)

    return connect


@pytest.fixture
def own_server(request, tmp_path):
    """A server that the test may restart. An indirect parameter gives its flags."""
    with Server(tmp_path, *getattr(request, "param", ())) as running:
        yield running
    assert "Traceback" not in running.log.read_text()
