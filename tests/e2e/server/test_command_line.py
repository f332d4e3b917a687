"""A mistake ends a command with one line that names it."""

import contextlib
import os
import re
import socket
import sqlite3
from pathlib import Path

import pytest

from rankwatch_server.settings import Settings
from tests.support import command


def complaint(*arguments, **env):
    done = command.run(*arguments, env=os.environ | env)
    assert (done.returncode, done.stdout) == (2, "")
    assert re.fullmatch(r"rankwatch: .*\n", done.stderr), done.stderr
    return done.stderr


def test_a_port_in_use(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port} is in use" in complaint(
            "serve", "--port", port, "--db", tmp_path / "x"
        )


def test_a_database_that_cannot_be_used(tmp_path):
    text, newer = tmp_path / "notes.txt", tmp_path / "newer.db"
    text.write_text("These are somebody's notes, and must stay as they are.\n")
    with contextlib.closing(sqlite3.connect(newer, isolation_level=None)) as database:
        database.execute("CREATE TABLE alembic_version AS SELECT '9999' AS version_num")

    for path in (text / "below-a-file.db", text):
        assert f"cannot use the database {path}" in complaint("serve", "--port", 0, "--db", path)
    assert text.read_text().startswith("These are")
    assert "from a newer rankwatch" in complaint("serve", "--port", 0, "--db", newer)
    with contextlib.closing(sqlite3.connect(newer)) as database:
        assert database.execute("SELECT name FROM sqlite_master").fetchall() == [
            ("alembic_version",)
        ]


@pytest.mark.parametrize(
    ("arguments", "env", "named"),
    [
        (["serve", "--port", "70000"], {}, "--port"),
        (["serve", "--port", "eighty"], {}, "--port"),
        (["serve", "--stall-s", "-1"], {}, "--stall-s"),
        (["serve", "--prot", "80"], {}, "--prot"),
        (["serve"], {"RANKWATCH_STALL_S": "soon"}, "RANKWATCH_STALL_S"),
        (["demo", "nothing"], {}, "uneven_loaders"),
    ],
)
def test_a_bad_value(arguments, env, named):
    assert named in complaint(*arguments, **env)


def test_every_setting_is_documented_with_its_default():
    manual = "".join(page.read_text() for page in (Path(__file__).parents[3] / "docs").glob("*.md"))
    rows = re.findall(r"^\| (`--.*?) \| (.*?) \|", manual, re.MULTILINE)
    documented = {
        flag.replace("-", "_"): default
        for flags, default in rows
        for flag in re.findall(r"`--([\w-]+)`", flags)
    }

    assert set(documented) == set(Settings.model_fields)
    for name, field in Settings.model_fields.items():
        if isinstance(field.default, int | float):
            assert float(documented[name]) == field.default, name
