"""The forecast: a host's or a cgroup's memory, or ``/dev/shm``, will run out."""

from __future__ import annotations

from rankwatch_server.diagnosis.findings import Finding
from rankwatch_server.diagnosis.situation import Situation
from rankwatch_server.diagnosis.text.memory_low import text


def find(situation: Situation) -> Finding | None:
    found = situation.shortage
    facts = situation.ranks.get(found.rank) if found else None
    if found is None or facts is None or facts.usage is None:
        return None
    left_s = max(1.0, found.full_at - situation.now)
    return Finding(
        kind="memory_low",
        severity="warning",
        culprits=found.growing,
        expected_at=found.full_at,
        details={"host": facts.host, "mib_per_s": round(found.rate, 3), "shm": found.is_shm},
        harm=1 / left_s,
        subject="/dev/shm" if found.is_shm else "",
        **text(facts, facts.usage, found, left_s),
    )
