"""The server's clock, and each rank's offset from it."""

from __future__ import annotations

import time

_EPOCH_S = time.time() - time.monotonic()

READINGS_IN_A_WINDOW = 30


def now() -> float:
    """Seconds since the epoch, which never jump: a stepped wall clock would look like silence."""
    return time.monotonic() + _EPOCH_S


class RankClock:
    """The message that travelled fastest, of the last thirty to sixty, gives the best offset."""

    __slots__ = ("_least_s", "_readings", "offset_s")

    def __init__(self, clock_s: float, arrived_at: float) -> None:
        self.offset_s = self._least_s = arrived_at - clock_s
        self._readings = 0

    def to_server_time(self, clock_s: float, arrived_at: float) -> float:
        offset_s = arrived_at - clock_s
        self._readings += 1
        if self._readings % READINGS_IN_A_WINDOW == 0:
            self.offset_s, self._least_s = self._least_s, offset_s
        if offset_s < self._least_s:
            self._least_s, self.offset_s = offset_s, min(self.offset_s, offset_s)
        return clock_s + self.offset_s
