"""The folder that a user's machines share, and the files in it that say where a server is."""

from __future__ import annotations

import contextlib
from typing import NamedTuple

from rankwatch.originals import json, os
from rankwatch.transport.isolation import Thread
from rankwatch.transport.url import Address, parse_address

#: Set by ``rankwatch run``: the file in which another node will name the job's server.
SERVER_FILE_VARIABLE = "_RANKWATCH_SERVER_FILE"
PATIENCE_S = 2.0
MAX_BYTES = 4096


class Target(NamedTuple):
    """A server, and the file that named it, if one did."""

    address: Address
    token: str | None = None
    file: str = ""


class HomeError(Exception):
    """The message is part of a sentence, for people."""


class HungError(HomeError):
    """As on a mount whose server is down."""


def folder() -> str:
    """Not XDG's folders, which sites often move to each node's own disk."""
    given = os.environ.get("RANKWATCH_HOME", "").strip()
    return os.path.abspath(os.path.expanduser(given or os.path.join("~", ".rankwatch")))


def server_file() -> str:
    """That of the server which the user has started."""
    return os.path.join(folder(), "server.json")


class ServerFile:
    """Read on a thread of its own, which is left behind if the file system hangs."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._reading: Thread | None = None
        self._found: Target | HomeError | None = None

    def read(self) -> Target | None:
        """None if there is no such file."""
        patience_s = 0.0
        if self._reading is None:
            reading, patience_s = Thread(self._read), PATIENCE_S
            try:
                reading.start()
            except RuntimeError:  # Python is shutting down
                return None
            self._reading = reading
        if not self._reading.join(patience_s):
            raise HungError(f"{os.path.dirname(self.path)} does not answer")
        self._reading = None
        if isinstance(self._found, HomeError):
            raise self._found
        return self._found

    def _read(self) -> None:
        try:
            told = json.loads(_private_bytes(self.path))
            token = told.get("token")
            self._found = Target(parse_address(told["url"]), token and str(token), self.path)
        except (FileNotFoundError, NotADirectoryError):
            self._found = None
        except OSError as error:
            self._found = HomeError(f"cannot read {self.path}: {error.strerror}")
        except (ValueError, LookupError, TypeError, AttributeError):
            self._found = HomeError(f"{self.path} is damaged")


def _private_bytes(path: str) -> bytes:
    # Opening the folder makes NFS forget that it did not find the name before: see nfs(5).
    with contextlib.suppress(PermissionError):
        os.close(os.open(os.path.dirname(path), os.O_RDONLY))
    file = os.open(path, os.O_RDONLY)
    try:
        found = os.fstat(file)
        if hasattr(os, "getuid") and (found.st_uid != os.getuid() or found.st_mode & 0o022):
            raise PermissionError(0, "others may have written it")
        return os.read(file, MAX_BYTES)
    finally:
        os.close(file)
