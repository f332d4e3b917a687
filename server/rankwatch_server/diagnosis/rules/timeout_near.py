"""A rank is busy with real work, but its waiting peers have used half of their timeout."""

from __future__ import annotations

from rankwatch_server.diagnosis.findings import Depth, Finding
from rankwatch_server.diagnosis.situation import Situation
from rankwatch_server.diagnosis.text.timeout_near import text
from rankwatch_server.diagnosis.waits.graph import (
    waiters_of,
)


def find(situation: Situation) -> Finding | None:
    graph, thresholds = situation.graph, situation.thresholds
    if not graph.waits:
        return None
    shares = [situation.timeout_used(wait) for wait in graph.waits]
    used = max(shares)
    wait = graph.waits[shares.index(used)]
    if not wait.timeout_s or used < thresholds.timeout_warning:
        return None
    culprits = [
        rank
        for rank in graph.roots
        if situation.state(rank) in ("busy", "running")
        or situation.is_expected(situation.ranks[rank])
    ]
    waits = graph.behind(culprits)
    if wait not in waits:
        if wait.missing or not wait.unobserved:
            return None
        culprits, waits = [], [wait]
    return Finding(
        kind="timeout_near",
        severity="critical" if used >= thresholds.timeout_critical else "warning",
        culprits=culprits,
        waiting=waiters_of(waits),
        timeout_at=situation.timeout_at(waits),
        details={"timeout_s": wait.timeout_s},
        blocks_since=situation.since(waits),
        depth=Depth.SLOW_WORK,
        harm=used * (1 + wait.failed),
        **text(situation, culprits, wait, waiters_of(waits)),
    )
