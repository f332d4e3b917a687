"""A DDP model takes optimizer steps on gradients that were not exchanged."""

from __future__ import annotations

from rankwatch_server.diagnosis import words
from rankwatch_server.diagnosis.findings import Finding
from rankwatch_server.diagnosis.situation import Situation

#: Local SGD averages the replicas every few steps; it gets this many to do so.
PATIENCE_STEPS = 12

_CAUSES = {
    "bypassed": (
        "the forward pass does not go through the DistributedDataParallel wrapper, so the backward "
        "pass exchanges nothing",
        "Train through the wrapper: call `model(x)`, not `model.module(x)` or the model from "
        "before it was wrapped.",
    ),
    "no_sync": (
        "the last forward and backward pass before the step ran under `no_sync()`, so its "
        "gradients stayed on the rank",
        "Run the last micro-batch before each `optimizer.step()` outside `no_sync()`, forward pass "
        "included, also at the end of an epoch.",
    ),
}


def find(situation: Situation) -> Finding | None:
    patience_s = max(situation.thresholds.unsynced_s, PATIENCE_STEPS * situation.step_s)
    found = {
        facts.rank: unsynced
        for facts in situation.notable
        if (unsynced := facts.report.unsynced) is not None
    }
    if not found or not any(unsynced.age_s >= patience_s for unsynced in found.values()):
        return None
    if not situation.previous("not_syncing") and situation.graph.waits:
        return None  # the averaging that would clear it may be what they are waiting in
    culprits = sorted(found)
    unsynced = found[culprits[0]]
    why, cure = _CAUSES[unsynced.cause]
    return Finding(
        kind="not_syncing",
        severity="warning",
        culprits=culprits,
        summary=words.sentence(
            f"{words.ranks(culprits, 'steps', 'step')} without exchanging gradients, so the "
            "replicas are drifting apart"
        ),
        why=words.sentences(
            f"{unsynced.model} has taken {words.count(unsynced.steps, 'such step')}"
            f"{words.at(unsynced.site)}",
            why,
            "nothing will hang, but each rank is training a model of its own",
        ),
        next=cure,
        location=unsynced.site,
        details={"cause": unsynced.cause, "steps": unsynced.steps},
    )
