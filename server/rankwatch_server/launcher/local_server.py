"""Finds or starts a server on this machine."""

from __future__ import annotations

import contextlib
import os
import select
import subprocess
import sys
from collections.abc import Iterator

from rankwatch.terminal import say
from rankwatch.transport.url import Address
from rankwatch_server.client import connect
from rankwatch_server.launcher.own_runs import UNANSWERED
from rankwatch_server.views import models

START_S = 60.0
END_S = 3.0
_NO_ANSWER = "it did not come up; `rankwatch serve` will show why"
_LOOPBACK = ("127.0.0.1", "::1", "localhost")

# The job's folder comes off the path: its own files must not stand in for the server's imports.
_SERVE = (
    "import sys; sys.path[:] = filter(None, sys.path); "
    "from rankwatch_server.launcher.serving import main; main(int(sys.argv[1]))"
)


class NoServerError(Exception):
    """The message is one line, for people."""


@contextlib.contextmanager
def local_server(host: str, port: int) -> Iterator[tuple[str, str, bool]]:
    """Gives the URL, its token, and whether the server was started for this command."""
    usual = Address("127.0.0.1" if host in ("0.0.0.0", "::") else host, port).url
    # Whoever holds the port may be another launch's server, started a moment before ours.
    for choice in (port, 0):
        if port and _answers(usual, must_admit=host not in _LOOPBACK):
            yield usual, "", False
            return
        with _serving(choice, {}) as said:
            if said.startswith("http://"):
                url, token, is_new = _read(*said.split("\t"))
                if is_new:
                    say(f"The dashboard asks for this token: {token}")
                yield url, token, True
                return
        if not said.startswith(f"port {port} is in use"):
            break
    raise NoServerError(said or _NO_ANSWER)


@contextlib.contextmanager
def own_server(host: str, port: int, db: str) -> Iterator[tuple[str, str]]:
    """For one job. Another's on this node would end with that job, or be another user's."""
    with _serving(port, {"RANKWATCH_HOST": host, "RANKWATCH_DB": db}) as said:
        if said.startswith("http://"):
            yield _read(*said.split("\t"))[:2]
            return
    if not said.startswith(f"port {port} is in use"):
        raise NoServerError(said or _NO_ANSWER)
    with own_server(host, 0, db) as found:
        yield found


def _read(url: str, token: str = "", is_new: str = "", own_file: str = "") -> tuple[str, str, bool]:
    if own_file:
        say(f"Another server is using the database, so this run is kept in {own_file}.")
    return url, token, bool(is_new)


def _answers(url: str, *, must_admit: bool) -> bool:
    """Another launch's server may have generated a token, which we cannot know.

    Then we start our own, but only beyond loopback, where it has a token too. On loopback it would
    open the same database to everybody on this machine.
    """
    try:
        with connect(url) as client:
            models.Health.model_validate(client.get("/healthz").raise_for_status().json())
            if must_admit:
                client.get("/api/v1/runs", params={"limit": 1}).raise_for_status()
    except UNANSWERED:
        return False
    return True


@contextlib.contextmanager
def _serving(port: int, env: dict[str, str]) -> Iterator[str]:
    # In a session of its own, so that it outlives Ctrl-C and records how the job ended.
    process = subprocess.Popen(
        [sys.executable, "-c", _SERVE, str(port)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        text=True,
        env=os.environ | env,
    )
    assert process.stdin is not None
    assert process.stdout is not None
    try:
        with process.stdin, process.stdout:
            is_ready = select.select([process.stdout], [], [], START_S)[0]
            yield process.stdout.readline().strip() if is_ready else ""
    finally:
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(END_S)
