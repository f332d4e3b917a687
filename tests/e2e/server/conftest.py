import contextlib
import uuid

import pytest

from tests.e2e.server.wire import Rank, open_socket
from tests.support.postgresql import Postgresql
from tests.support.server import Server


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
def db(tmp_path):
    return tmp_path / "rankwatch.db"


@pytest.fixture(scope="session")
def postgresql():
    with Postgresql() as running:
        yield running


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.integration)])
def any_db(request, db):
    """An empty database of each kind."""
    return str(db) if request.param == "sqlite" else request.getfixturevalue("postgresql").create()


@pytest.fixture
def own_server(request, tmp_path, db):
    """A server that the test may restart. An indirect parameter gives its flags."""
    db = request.getfixturevalue("any_db") if "any_db" in request.fixturenames else db
    with Server(tmp_path, *getattr(request, "param", ()), db=db) as running:
        yield running
    assert "Traceback" not in running.log.read_text()
