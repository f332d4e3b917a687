"""Which ranks we hear from, and what their absence means."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from rankwatch_server.diagnosis.snapshot import RankFacts, Snapshot

Presence = Literal["live", "silent", "lost", "ended", "unobserved"]

MISSED_REPORTS = 3
#: Peers can issue one last burst of operations without a rank. They cannot do so repeatedly.
ADVANCES_THAT_PROVE_LIFE = 3


@dataclass
class Absence:
    """What a rank's peers have done on its lanes since it was last heard."""

    heard_at: float
    issued: int
    advances: int = 0


def find_presence(
    snapshot: Snapshot, before: dict[int, Absence], now: float
) -> tuple[dict[int, Presence], dict[int, Absence]]:
    """A rank with which its peers go on completing collectives is unobserved, not absent."""
    presence = {rank: _own_presence(snapshot, facts, now) for rank, facts in snapshot.ranks.items()}
    absent = [snapshot.ranks[rank] for rank, kind in presence.items() if kind in ("silent", "lost")]
    absences: dict[int, Absence] = {}
    leading = _leading_counts(snapshot) if absent else {}
    for facts in absent:
        issued = sum(leading.get(lane, 0) for lane in facts.report.lanes)
        last = before.get(facts.rank)
        advances = 0
        if last is not None and last.heard_at == facts.at:
            settled = now - (facts.lost_at or facts.at) > snapshot.interval_s
            advances = last.advances + (settled and issued > last.issued)
        absences[facts.rank] = Absence(facts.at, issued, advances)
        if advances >= ADVANCES_THAT_PROVE_LIFE:
            presence[facts.rank] = "unobserved"
    return presence, absences


def _own_presence(snapshot: Snapshot, facts: RankFacts, now: float) -> Presence:
    if facts.report.ending is not None:
        return "ended"
    if facts.lost_at is not None:
        return "lost"
    if facts.stale:
        return "unobserved"
    unheard_s = now - max(facts.at, facts.heard_at, snapshot.deaf_until)
    return "silent" if unheard_s > MISSED_REPORTS * snapshot.interval_s else "live"


def _leading_counts(snapshot: Snapshot) -> dict[str, int]:
    leading: dict[str, int] = {}
    for facts in snapshot.ranks.values():
        for lane, count in facts.report.lanes.items():
            if count > leading.get(lane, 0):
                leading[lane] = count
    return leading
