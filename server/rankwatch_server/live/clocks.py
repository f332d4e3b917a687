"""The server's clock, and each rank's offset from it."""

from __future__ import annotations

import time

_EPOCH_S = time.time() - time.monotonic()

READINGS_IN_A_WINDOW = 30
#: Two messages that were this close in speed were probably held up by nothing.
AGREEMENT_S = 0.005
APART_S = 0.1
#: Over a network that jitters, the best of this many is as good as it gets.
ENOUGH_READINGS = 6


def now() -> float:
    """Seconds since the epoch, which never jump: a stepped wall clock would look like silence."""
    return time.monotonic() + _EPOCH_S


class RankClock:
    """The message that travelled fastest, of the last thirty to sixty, gives the best offset.

    A message that waited in the server's own backlog makes the rank read its counters early, and
    so look late. An offset is therefore ``settled`` only once a later message has borne it out.
    """

    __slots__ = ("_best_at", "_least_s", "_readings", "offset_s", "settled")

    def __init__(self, clock_s: float, arrived_at: float) -> None:
        self.offset_s = self._least_s = arrived_at - clock_s
        self.settled = False
        self._readings, self._best_at = 0, clock_s

    def to_server_time(self, clock_s: float, arrived_at: float) -> float:
        offset_s = arrived_at - clock_s
        self._readings += 1
        if not self.settled:
            self._settle(clock_s, offset_s)
        if self._readings % READINGS_IN_A_WINDOW == 0:
            self.offset_s, self._least_s = self._least_s, offset_s
        if offset_s < self._least_s:
            self._least_s = offset_s
        if offset_s < self.offset_s:
            self.offset_s = offset_s
        return clock_s + self.offset_s

    def _settle(self, clock_s: float, offset_s: float) -> None:
        agrees = abs(offset_s - self.offset_s) < AGREEMENT_S and clock_s - self._best_at > APART_S
        self.settled = agrees or self._readings >= ENOUGH_READINGS
        if offset_s < self.offset_s:
            self._best_at = clock_s
