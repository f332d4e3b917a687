import pytest

from tests.e2e.browser.conftest import browser  # noqa: F401
from tests.integration.cluster.servers import Cluster
from tests.support.postgresql import Postgresql


@pytest.fixture(scope="session")
def postgresql():
    with Postgresql() as running:
        yield running


@pytest.fixture(scope="module")
def running_cluster(tmp_path_factory, postgresql):
    with Cluster(tmp_path_factory.mktemp("cluster"), postgresql.create()).running() as cluster:
        yield cluster


@pytest.fixture
def cluster(running_cluster):
    running_cluster.restart_the_dead()
    with running_cluster.behind_nginx():
        yield running_cluster
    for server in running_cluster.servers:
        assert "Traceback" not in server.log.read_text()
