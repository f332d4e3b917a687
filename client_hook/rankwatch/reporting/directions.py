"""Chooses the server to try next: the given one, the one that a file names, or the usual one."""

from __future__ import annotations

from rankwatch.originals import os, time
from rankwatch.terminal import say
from rankwatch.transport import home
from rankwatch.transport.home import Target
from rankwatch.transport.url import DEFAULT_URL, Address, parse_address

#: A large job without a server must not keep the home's file server busy.
MIN_GAP_S, MAX_GAP_S = 0.5, 30.0


class Directions:
    def __init__(self, address: Address | None, token: str | None) -> None:
        self._token = token
        self.target = Target(address or parse_address(DEFAULT_URL), token)
        awaited = os.environ.get(home.SERVER_FILE_VARIABLE)
        self._file = None if address else home.ServerFile(awaited or home.server_file())
        #: ``rankwatch run`` waits for that file too, and says so if it does not come.
        self.is_awaiting = bool(awaited and not address)
        self._usual: Target | None = None if self.is_awaiting else self.target
        self._found: Target | None = None
        self._began_at = self._look_at = time.monotonic()
        self._has_complained = False

    def look(self) -> None:
        now = time.monotonic()
        if self._file is None or now < self._look_at:
            return
        self._look_at = now + min(max(MIN_GAP_S, (now - self._began_at) / 4), MAX_GAP_S)
        try:
            if (found := self._file.read()) is not None:
                self._found = found._replace(token=self._token or found.token)
        except home.HomeError as error:
            if not (self._has_complained or self.is_awaiting):
                say(f"{error}, so only {DEFAULT_URL} is tried. Training goes on.")
            self._has_complained = True

    def next(self) -> Target | None:
        """A file may be stale, so its server takes turns with the usual one."""
        self.look()
        is_usual = self._found is None or (self._usual is not None and bool(self.target.file))
        chosen = self._usual if is_usual else self._found
        self.target = chosen or self.target
        return chosen

    def settle(self) -> None:
        """The server has named the run, so the rank must not wander off to another."""
        self.is_awaiting = False
        if self.target.file:
            self._usual = None
        else:
            self._file = self._found = None

    @property
    def is_explained(self) -> bool:
        return self.is_awaiting or self._has_complained
