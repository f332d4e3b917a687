"""Chooses the interval between reports, so that a busy server slows them rather than lagging."""

from __future__ import annotations

MAX_INTERVAL_S = 10.0
#: The server is strained while it uses this share of a core, or its rounds start this late.
BUSY_SHARE = 0.85
LATE_S = 0.2
#: With fewer reports a second than this, the strain has another cause.
MIN_RATE = 200
#: Longer than it takes to read the evidence of a large job that has hung.
STRAINED_FOR_S = 15.0
#: At half the interval the server would use twice this share of a core.
IDLE_SHARE = 0.3
RELIEVED_FOR_S = 30.0
SMOOTHING_S = 2.0


class Pace:
    """The number of ranks sets the least interval, and measured strain may double it."""

    def __init__(self, interval_s: float, max_reports_per_s: float) -> None:
        self.interval_s = self._least_s = interval_s
        self._max_rate = max_reports_per_s
        self._busy = self._strain = 0.0
        self._ranks = 0
        self._at = self._calm_at = self._loaded_at = 0.0

    def update(self, ranks: int, cpu_s: float, late_s: float, now: float) -> float:
        """``cpu_s`` has been used since the last call, which this one follows ``late_s`` late."""
        self._measure(cpu_s, late_s, now)
        if self._strain < 0.5 or abs(ranks - self._ranks) > ranks / 100:  # connecting is over soon
            self._calm_at, self._ranks = now, ranks
        if self._strain >= 0.5 or self._busy > IDLE_SHARE:
            self._loaded_at = now

        needed_s = self._least_s
        while ranks > self._max_rate * needed_s and needed_s < MAX_INTERVAL_S:
            needed_s = min(2 * needed_s, MAX_INTERVAL_S)
        strained = now - self._calm_at > STRAINED_FOR_S + self.interval_s
        if needed_s > self.interval_s:
            self._change(needed_s, now)
        elif strained and ranks >= MIN_RATE * self.interval_s:
            self._change(min(2 * self.interval_s, MAX_INTERVAL_S), now)
        elif now - self._loaded_at > RELIEVED_FOR_S and needed_s < self.interval_s:
            few = ranks < MIN_RATE * needed_s
            self._change(needed_s if few else max(needed_s, self.interval_s / 2), now)
        return self.interval_s

    def _measure(self, cpu_s: float, late_s: float, now: float) -> None:
        elapsed_s, self._at = max(now - self._at, 1e-3), now
        weight = min(1.0, elapsed_s / SMOOTHING_S)
        self._busy += weight * (cpu_s / elapsed_s - self._busy)
        self._strain += weight * ((self._busy > BUSY_SHARE or late_s > LATE_S) - self._strain)

    def _change(self, interval_s: float, now: float) -> None:
        self.interval_s, self._calm_at, self._loaded_at = interval_s, now, now
