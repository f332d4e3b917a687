"""The folder in which the command's ranks sign, which tells them from other launches' ranks."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import platformdirs


@dataclass(frozen=True)
class Member:
    rank: int
    pid: int
    host: str


@contextlib.contextmanager
def new_roster() -> Iterator[Path]:
    """Under the home folder if possible, since a cluster's other nodes can see that."""
    try:
        cache = platformdirs.user_cache_path("rankwatch", ensure_exists=True)
        folder = tempfile.TemporaryDirectory(prefix="run-", dir=cache, ignore_cleanup_errors=True)
    except OSError:
        folder = tempfile.TemporaryDirectory(prefix="rankwatch-run-", ignore_cleanup_errors=True)
    with folder as name:
        yield Path(name)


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
