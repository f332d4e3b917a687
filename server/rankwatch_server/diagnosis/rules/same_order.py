"""A shuffling ``DistributedSampler`` is never told the epoch."""

from __future__ import annotations

from rankwatch_server.diagnosis.findings import Finding
from rankwatch_server.diagnosis.situation import Situation
from rankwatch_server.diagnosis.text.wrong_results import same_order


def find(situation: Situation) -> Finding | None:
    found = [(x, x.unshuffled) for x in situation.ranks.values() if x.unshuffled is not None]
    if not found or not situation.has_heard_all(min(x.unshuffled_at for x, _ in found)):
        return None
    unshuffled = found[0][1]
    return Finding(
        kind="same_order",
        severity="warning",
        culprits=sorted(facts.rank for facts, _ in found),
        details={"sampler_epoch": unshuffled.sampler_epoch, "passes": unshuffled.passes},
        harm=unshuffled.passes,
        **same_order(unshuffled),
    )
