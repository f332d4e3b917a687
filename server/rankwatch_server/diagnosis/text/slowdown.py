"""The words of ``slowdown``."""

from __future__ import annotations

from rankwatch_server.diagnosis import words
from rankwatch_server.diagnosis.findings import Cause, Text
from rankwatch_server.diagnosis.snapshot import RankFacts
from rankwatch_server.diagnosis.timing.pace import Lap

_PARTS: dict[Cause, tuple[str, str]] = {
    "loader": (
        "waiting for data",
        "Check the storage that the loader reads: other jobs may load it, or the data may have "
        "outgrown a cache. More loader workers hide some of the wait.",
    ),
    "garbage_collection": (
        "Python's garbage collection",
        "Look for a list or cache that grows with each step, and call `gc.freeze()` after set-up.",
    ),
    "peers": (
        "waiting for one rank or another",
        "Check whether the batches have come to differ in cost, or other work shares the hosts.",
    ),
    "compute": (
        "computing and communicating",
        "Check for throttled devices (`nvidia-smi -q -d PERFORMANCE`), other work on the hosts or "
        "the network, and a tensor or a list that grows with each step. If the steps are meant to "
        "do more now, nothing is wrong.",
    ),
}


def text(facts: RankFacts, steady: Lap, now: Lap, lasted_s: float) -> Text:
    before, after = _per_step(steady), _per_step(now)
    cause = max(after, key=lambda part: after[part] - before[part])
    (part, cure), loader = _PARTS[cause], facts.training_pass()
    step = "step" if facts.report.steps else "batch"
    return Text(
        cause=cause,
        summary=f"The whole job has slowed to {steady.step_s / now.step_s:.0%} of its steady rate, "
        f"mostly by {part}.",
        why=words.sentences(
            f"for {words.duration(lasted_s)}, a {step} has taken {_length(now.step_s)} instead of "
            f"{_length(steady.step_s)}",
            f"{part} grew from {_length(before[cause])} to {_length(after[cause])} of that",
            "no single rank holds up the others",
        ),
        next=cure,
        location=loader.site if loader and cause == "loader" else None,
    )


def _per_step(lap: Lap) -> dict[Cause, float]:
    parts: dict[Cause, float] = {
        "loader": lap.data_s,
        "garbage_collection": lap.gc_s,
        "peers": lap.peers_s,
    }
    parts["compute"] = max(0.0, lap.loop_s - sum(parts.values()))
    return {part: seconds / lap.steps for part, seconds in parts.items()}


def _length(seconds: float) -> str:
    return f"{seconds:.1f} s" if 1 <= seconds < 10 else words.duration(seconds)
