"""Fits the server's process for tens of thousands of connections."""

from __future__ import annotations

import contextlib
import gc
import logging
import sys
import time

log = logging.getLogger("rankwatch")

#: Where the hard limit is "unlimited", which no kernel grants.
FALLBACK_LIMITS = (1 << 20, 24_576, 10_240)
#: Reports make no cycles, and a full collection over 16,384 connections takes most of a second.
COLLECT_AFTER = (20_000, 20, 50)
#: Files that ranks may not take, so that the database and the dashboard go on working.
RESERVED_FILES = 128
#: A server that has room for fewer connections says so when it starts.
USUAL_CONNECTIONS = 16_384
#: Longer than a refused rank waits to try again.
FULL_FOR_S = 10.0


class Room:
    """Counts the ranks' connections against the open-file limit."""

    def __init__(self) -> None:
        self._files = self._free = FALLBACK_LIMITS[0]
        self._full_until = 0.0

    def fit_to(self, files: int) -> None:
        self._files, self._free = files, _connections(files)
        if self._free < USUAL_CONNECTIONS:
            log.warning("%s", self._limit())

    def enter(self) -> bool:
        if self._free > 0:
            self._free -= 1
            return True
        if self.problem is None:
            log.error("turning ranks away. %s", self._limit())
        self._full_until = time.monotonic() + FULL_FOR_S
        return False

    def leave(self) -> None:
        self._free += 1

    @property
    def problem(self) -> str | None:
        is_full = time.monotonic() < self._full_until
        return f"The server is turning ranks away. {self._limit()}" if is_full else None

    def _limit(self) -> str:
        return (
            f"The open-file limit of {self._files:,} leaves room for "
            f"{_connections(self._files):,} ranks. For more, raise the hard limit "
            "(ulimit -Hn, or LimitNOFILE under systemd)."
        )


def _connections(files: int) -> int:
    return files - min(RESERVED_FILES, files // 2)


def prepare_process() -> int:
    """Gives the number of files that may be open."""
    gc.freeze()
    gc.set_threshold(*COLLECT_AFTER)
    return raise_file_limit()


def raise_file_limit() -> int:
    if sys.platform == "win32":
        return FALLBACK_LIMITS[0]
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in (hard, *FALLBACK_LIMITS):
        if wanted > soft != resource.RLIM_INFINITY:
            with contextlib.suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
                return wanted
    return FALLBACK_LIMITS[0] if soft == resource.RLIM_INFINITY else soft
