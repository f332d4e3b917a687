"""A rank's memory in words, for every alert that speaks of it."""

from __future__ import annotations

from rankwatch.protocol import Usage
from rankwatch_server.diagnosis import words
from rankwatch_server.diagnosis.snapshot import RankFacts

NEARLY_FULL = 0.93

CURE = (
    "Use less memory, or ask for more: lower `num_workers` and `prefetch_factor`, and look for a "
    "list or a cache that grows with each step."
)
SHM_CURE = (
    "Give the job a larger `/dev/shm` (Docker's `--shm-size`), or lower `num_workers` and "
    "`prefetch_factor`."
)


def owner(usage: Usage) -> str:
    return "cgroup" if usage.is_cgroup else "host"


def use(facts: RankFacts) -> str | None:
    usage = facts.usage
    if usage is None or not usage.limit:
        return None
    workers = f" and its workers {words.size(usage.workers)}" if usage.workers else ""
    return (
        f"when last measured, the rank held {words.size(usage.rank)}{workers}, and its "
        f"{owner(usage)} used {words.size(usage.used)} of {words.size(usage.limit)}"
    )


def pressure(facts: RankFacts) -> str | None:
    """Its use, if that was near the limit."""
    usage = facts.usage
    return use(facts) if usage is not None and usage.used >= NEARLY_FULL * usage.limit else None


def shared_use(facts: RankFacts) -> str | None:
    usage = facts.usage
    if usage is None or not usage.shm_limit:
        return None
    return f"its `/dev/shm` held {words.size(usage.shm_used)} of {words.size(usage.shm_limit)}"
