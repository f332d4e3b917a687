"""The server's clock, and each rank's offset from it."""

from __future__ import annotations

import time

_epoch_s = time.time() - time.monotonic()

#: A wall clock that is further ahead than this has gone on while the machine was suspended.
MAX_BEHIND_S = 5.0
READINGS_IN_A_WINDOW = 30
TOLERANCE_S = 0.002
#: A rank whose messages were held up is told too large an offset. It reads its counters early and
#: would look late, so with more doubt than this it is left out, and told again.
MISALIGNED_S = 0.01
#: After so many offsets its doubt is put down to distance, if the run's best is about as large.
TRIES = 8
MAX_ROUND_TRIP_S = 0.3
#: A reply costs as much as a report, and it is on a busy server that offsets are in doubt.
MAX_OFFSETS_PER_S = 500


def now() -> float:
    """Seconds since the epoch. They jump only in ``follow_wall_clock``, and never go back."""
    return time.monotonic() + _epoch_s


def follow_wall_clock() -> float:
    """Gives the seconds that were skipped, which the caller must not take for silence."""
    global _epoch_s
    behind_s = time.time() - now()
    if behind_s <= MAX_BEHIND_S:
        return 0.0
    _epoch_s += behind_s
    return behind_s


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


class Alignment:
    """How well the ranks of one run follow the server's clock."""

    def __init__(self) -> None:
        self._least_doubt_s = MAX_ROUND_TRIP_S
        self._told_until = 0.0

    def is_aligned(self, doubt_s: float, offsets_told: int) -> bool:
        if doubt_s < self._least_doubt_s:
            self._least_doubt_s = max(0.0, doubt_s)
        is_far_away = offsets_told >= TRIES and doubt_s <= self._least_doubt_s + MISALIGNED_S
        return doubt_s <= MISALIGNED_S or is_far_away

    def may_tell_offset(self, now: float) -> bool:
        if self._told_until > now + 1.0:
            return False
        self._told_until = max(now, self._told_until) + 1 / MAX_OFFSETS_PER_S
        return True
