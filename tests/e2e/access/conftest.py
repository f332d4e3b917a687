import pytest

from tests.e2e.access.clients import PUBLIC_URL, TOKEN
from tests.e2e.browser.conftest import browser, visit  # noqa: F401
from tests.support.server import Server


@pytest.fixture(scope="session")
def guarded(tmp_path_factory):
    """On loopback, with a token."""
    flags = ["--token", TOKEN, "--public-url", f"{PUBLIC_URL}/"]
    flags += ["--allowed-host", "*.lab.example", "--allowed-host", "https://Portal.example/x"]
    with Server(tmp_path_factory.mktemp("guarded"), *flags) as running:
        yield running
    log = running.log.read_text()
    assert not [word for word in (TOKEN, "Traceback", "ERROR") if word in log], log
