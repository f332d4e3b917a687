import contextlib
import os

import pytest

from tests.support.environments import SITE
from tests.support.job import Job
from tests.support.server import Server

os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(SITE), os.getenv("PYTHONPATH")]))


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="repeat the loops many times")
    parser.addoption("--pin", action="store_true", help="rewrite the pinned verdicts")
    parser.addoption("--record", help="a folder in which the GPU tests leave their recordings")


@pytest.fixture(scope="session", autouse=True)
def _shared_home(tmp_path_factory):
    """No test reads or writes the user's own."""
    os.environ["RANKWATCH_HOME"] = str(tmp_path_factory.mktemp("home"))


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("home") / ".rankwatch"
    monkeypatch.setenv("RANKWATCH_HOME", str(folder))
    return folder


@pytest.fixture(scope="session")
def times(request):
    """``times(3, 50)`` is how often a test that is marked ``loop`` repeats: usually, and --long."""
    return lambda short, long: long if request.config.getoption("long") else short


@pytest.fixture
def examples(times):
    """Hypothesis's settings: seeded and quick. With --long, some minutes of new examples."""
    from hypothesis import HealthCheck, Phase, settings  # the GPU tests run without it

    def examples(short, long):
        return settings(
            max_examples=times(short, long),
            derandomize=times(True, False),
            deadline=None,
            database=None,
            phases=[Phase.generate],  # shrinking a whole session takes minutes
            suppress_health_check=list(HealthCheck),
        )

    return examples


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
