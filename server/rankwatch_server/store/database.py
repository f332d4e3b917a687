"""Opens the database and brings its schema up to date."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.util import CommandError

from rankwatch_server import resources


class StoreError(Exception):
    """The database cannot be used. The message is one line, for people."""


def open_database(location: str) -> sa.Engine:
    """``location`` is a path or a URL."""
    name = location
    try:
        url = _url(location)
        is_sqlite = url.get_backend_name() == "sqlite"
        name = str(url.database) if is_sqlite else url.render_as_string(hide_password=True)
        engine = _sqlite_engine(url) if is_sqlite else sa.create_engine(url, pool_pre_ping=True)
        _migrate(engine)
    except CommandError:
        raise StoreError(
            f"the database {name} is from a newer rankwatch; upgrade this one"
        ) from None
    except (sa.exc.SQLAlchemyError, OSError, ImportError, ValueError) as error:
        raise StoreError(
            f"cannot use the database {name}: {reason(error)}; choose another with --db"
        ) from None
    return engine


def reason(error: Exception) -> str:
    cause = getattr(error, "orig", None) or getattr(error, "strerror", None) or error
    return str(cause).strip().partition("\n")[0]


def _url(location: str) -> sa.URL:
    url = sa.make_url(location) if "://" in location else sa.URL.create("sqlite", database=location)
    if url.get_backend_name() != "sqlite":
        return url
    if url.database in (None, "", ":memory:"):
        raise ValueError("it must be a file")
    return url.set(database=str(Path(url.database or "").expanduser().absolute()))


def _sqlite_engine(url: sa.URL) -> sa.Engine:
    Path(url.database or "").parent.mkdir(parents=True, exist_ok=True)
    engine = sa.create_engine(url, connect_args={"timeout": 2})

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.isolation_level = None  # the driver would leave schema changes outside BEGIN
        connection.execute("PRAGMA journal_mode=WAL")
        connection.execute("PRAGMA synchronous=NORMAL")

    @sa.event.listens_for(engine, "begin")
    def begin(connection: sa.Connection) -> None:
        connection.exec_driver_sql("BEGIN")

    return engine


def _migrate(engine: sa.Engine) -> None:
    config = Config()
    config.set_main_option("script_location", str(resources.folder("alembic")).replace("%", "%%"))
    with engine.begin() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, "head")
        # A file that is up to date but read-only must fail now, and not at the first alert.
        connection.execute(sa.text("UPDATE alembic_version SET version_num = version_num"))
