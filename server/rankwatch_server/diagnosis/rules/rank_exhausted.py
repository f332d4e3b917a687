"""A rank's data ended, a peer drew beyond that end in the same pass, and the job is blocked."""

from __future__ import annotations

from rankwatch_server.diagnosis.findings import Depth, Finding
from rankwatch_server.diagnosis.loops import shortfalls
from rankwatch_server.diagnosis.situation import Situation
from rankwatch_server.diagnosis.text.rank_exhausted import text
from rankwatch_server.diagnosis.waits.graph import (
    waiters_of,
)


def find(situation: Situation) -> Finding | None:
    found, waits = shortfalls.find(situation), situation.graph.waits
    if not found:
        return None
    culprits = sorted(found)
    rank = min(culprits, key=lambda each: found[each].short.position)
    short, long = found[rank].short, found[rank].long
    return Finding(
        kind="rank_exhausted",
        severity="critical",
        culprits=culprits,
        waiting=waiters_of(waits, but=culprits),
        timeout_at=situation.timeout_at(waits),
        details={"batches": short.position, "epoch": short.epoch, "peer_batches": long.position},
        blocks_since=situation.since(waits),
        depth=Depth.DATA,
        harm=situation.now - situation.since(waits),
        **text(situation, culprits, situation.ranks[rank], found[rank]),
    )
