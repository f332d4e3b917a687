"""The folder in which the command's ranks sign, which tells them from other launches' ranks."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rankwatch.transport.home import HomeError, HungError, ServerFile, server_file
from rankwatch_server import home


@dataclass(frozen=True)
class Member:
    rank: int
    pid: int
    host: str


@contextlib.contextmanager
def new_roster(*, may_spread: bool) -> Iterator[Path]:
    """In the shared folder if the command may start ranks on other nodes, and that is possible."""
    folder = None
    with contextlib.suppress(OSError):
        if may_spread and not _hangs():
            folder = tempfile.TemporaryDirectory("", "run-", home.prepared("rosters"), True)
    with folder or tempfile.TemporaryDirectory("", "rankwatch-run-", None, True) as name:
        yield Path(name)


def _hangs() -> bool:
    try:
        ServerFile(server_file()).read()
    except HomeError as error:
        return isinstance(error, HungError)
    return False


def members(roster: Path) -> dict[Member, str]:
    """Each with its process's random id."""
    found = {}
    for file in roster.glob("*.rank"):
        with contextlib.suppress(OSError, ValueError):
            for line in file.read_text().split("\n")[:-1]:  # the last may be half written
                rank, _, pid, host = line.split(" ", 3)
                found[Member(int(rank), int(pid), host)] = file.stem
    return found


def is_explained(roster: Path) -> bool:
    """A Python that cannot load the hook has said so, and left this mark."""
    return (roster / "explained").exists()
