import tempfile
from pathlib import Path

import pytest

from tests.support.hosts import Host, pair


@pytest.fixture
def folder():
    """Short, since daemons keep their sockets in it."""
    with tempfile.TemporaryDirectory(prefix="site-", ignore_cleanup_errors=True) as name:
        yield Path(name)


@pytest.fixture
def host(folder):
    with Host("node0", folder) as running:
        yield running


@pytest.fixture
def nodes(folder):
    with pair(folder) as running:
        yield running
