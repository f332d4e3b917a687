"""Remembers what a target was last told of each fault, so that its repeats become one message."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field

from rankwatch_server.notifying.incidents import Incident
from rankwatch_server.notifying.messages import SentAlert

#: The least time between two messages on one fault of one job, unless it gets worse.
QUIET_S = 600.0


@dataclass
class Series:
    """The alerts of one job, in any of its runs, that have the same kind and culprits."""

    #: When its latest message went out, or will.
    told_at: float
    severity: str
    #: The latest repeat, while its message is held back.
    held: Incident | None = None
    #: The alerts that a later one has stood in for.
    folded: set[str] = field(default_factory=set)


class Repeats:
    """One target's series."""

    def __init__(self) -> None:
        self._series: dict[tuple[str, str, str], Series] = {}

    def of(self, alert: SentAlert, now: float) -> Series | None:
        """None unless the target has lately heard of this fault."""
        self._series = {k: s for k, s in self._series.items() if now < s.told_at + QUIET_S}
        series = self._series.get(_key(alert))
        if series is not None and series.told_at <= now:
            series.held = None
        return series

    def begin(self, alert: SentAlert, told_at: float) -> Series:
        series = self._series.setdefault(_key(alert), Series(told_at, alert.severity))
        series.told_at = max(series.told_at, told_at)
        return series

    def release(self, incident: Incident) -> None:
        """Its message will not go out."""
        self._series = {
            key: each for key, each in self._series.items() if each.held is not incident
        }

    def forget(self, jobs: Collection[str]) -> None:
        self._series = {key: each for key, each in self._series.items() if key[0] not in jobs}


def _key(alert: SentAlert) -> tuple[str, str, str]:
    return alert.job, alert.kind, alert.culprit_ranks
