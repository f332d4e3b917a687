"""The words of ``not_syncing``."""

from __future__ import annotations

from rankwatch.protocol import Unsynced
from rankwatch_server.diagnosis import words
from rankwatch_server.diagnosis.findings import Text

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


def text(culprits: list[int], unsynced: Unsynced) -> Text:
    why, cure = _CAUSES[unsynced.cause]
    return Text(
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
    )
