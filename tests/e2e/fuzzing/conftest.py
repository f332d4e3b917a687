import pytest
from hypothesis import HealthCheck, Phase, settings

from tests.e2e.server.conftest import db, own_server

__all__ = ["db", "own_server"]


@pytest.fixture
def examples(times):
    """Seeded and quick. With --long, some minutes of new examples."""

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
