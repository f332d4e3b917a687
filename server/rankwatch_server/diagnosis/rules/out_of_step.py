"""The job still runs, but ranks now pair different batches: one skipped a batch or a backward."""

from __future__ import annotations

from rankwatch_server.diagnosis.findings import Finding
from rankwatch_server.diagnosis.situation import Situation
from rankwatch_server.diagnosis.text import out_of_step as say


def find(situation: Situation) -> Finding | None:
    found = situation.divergence
    if found is None or not found.is_confirmed:
        return None
    return Finding(
        kind="out_of_step",
        severity="warning",
        culprits=found.culprits,
        details={
            "batch": found.batch,
            "lane": found.lane,
            "start": found.start,
            "every": found.every,
            "rank": found.culprits[0],
            "peer": found.others[0],
            "skipped": found.skipped,
            "confirmed": True,
            "what": say.what_happened(found),
        },
        **say.text(found),
    )
