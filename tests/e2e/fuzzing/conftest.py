from tests.e2e.server.conftest import db, own_server

__all__ = ["db", "own_server"]
