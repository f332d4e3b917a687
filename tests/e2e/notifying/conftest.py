import contextlib

import pytest

from tests.e2e.notifying.receivers import Receiver


@pytest.fixture
def receiver():
    with contextlib.ExitStack() as running:
        yield lambda *args, **more: running.enter_context(Receiver(*args, **more).running())
