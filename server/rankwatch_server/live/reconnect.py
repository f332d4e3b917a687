"""Waits for the ranks of a run that was out of contact as a whole.

After a restart or a cut they come back one by one. The first may be waiting for one that is still
on its way, which would be blamed if the run were judged then.
"""

from __future__ import annotations

from collections.abc import Iterable

#: After a restart, the ranks get this long to come back before the run is judged without them.
RECONNECT_S = 15.0
#: After any rank's return the next gets this long, which is more than a hook waits to retry.
NEXT_S = 6.0
#: After a cut they get as long as it lasted, since TCP backs off too, but no more than this.
MAX_PATIENCE_S = 60.0


class Reconnection:
    def __init__(self) -> None:
        self.awaited: set[int] = set()
        self._until = 0.0

    def expect(self, ranks: Iterable[int], patience_s: float, now: float) -> None:
        self.awaited, self._until = set(ranks), now + min(patience_s, MAX_PATIENCE_S)

    def welcome(self, rank: int, now: float) -> None:
        if rank in self.awaited:
            self.awaited.remove(rank)
            self._until = max(self._until, now + NEXT_S)

    def holds(self, now: float) -> bool:
        if now >= self._until:
            self.awaited.clear()
        return bool(self.awaited)
