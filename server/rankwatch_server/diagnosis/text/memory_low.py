"""The words of ``memory_low``."""

from __future__ import annotations

from rankwatch.protocol import Usage
from rankwatch_server.diagnosis import words
from rankwatch_server.diagnosis.findings import Text
from rankwatch_server.diagnosis.growth import Shortage
from rankwatch_server.diagnosis.snapshot import RankFacts
from rankwatch_server.diagnosis.text import memory

_RANK_CURE = (
    "Look in the loop for something that keeps each step's tensors: append `loss.item()` and not "
    "`loss`, and bound every list and cache."
)
_WORKERS_CURE = (
    "Look in the dataset for a list or a cache that grows. A worker also copies a large Python "
    "list or dict as it reads it: keep that in a NumPy array, a tensor or Arrow."
)
_SHM_CURE = (
    "A batch from a worker stays in `/dev/shm` while anything refers to it: `clone()` what you "
    "keep of it. If the growth is meant, give the job a larger `/dev/shm`."
)


def text(facts: RankFacts, usage: Usage, found: Shortage, left_s: float) -> Text:
    in_workers = found.workers_rate > found.rank_rate
    used, limit = (usage.shm_used, usage.shm_limit) if found.is_shm else (usage.used, usage.limit)
    pool = "`/dev/shm`" if found.is_shm else f"the {memory.owner(usage)}'s memory"
    if found.is_shm:
        who, rate, cure = f"`/dev/shm` on {facts.host} grows", found.rate, _SHM_CURE
    elif in_workers:
        who, rate, cure = _workers_grow(found.growing), found.workers_rate, _WORKERS_CURE
    else:
        who, rate, cure = words.ranks(found.growing, "grows", "grow"), found.rank_rate, _RANK_CURE
    each = " each" * (len(found.growing) > 1 and not found.is_shm)
    loader = facts.current_pass()
    return Text(
        summary=words.sentence(
            f"{who}{each} by {_pace(facts, rate)}; the {words.size(limit)} limit comes in "
            f"{words.duration(left_s)}"
        ),
        why=words.sentences(
            f"on {facts.host}, {pool} has filled steadily for {words.duration(found.lasted_s)}, by "
            f"{words.size(found.rate * 60)} a minute, to {words.size(used)}",
            f"rank {facts.rank} holds {words.size(usage.rank)}"
            + f", and its workers {words.size(usage.workers)}" * bool(usage.workers),
            "when it is full, loader workers die of SIGBUS"
            if found.is_shm
            else "at the limit, the kernel kills a rank or a worker",
        ),
        next=cure,
        location=loader.site if loader else None,
    )


def _workers_grow(ranks: list[int]) -> str:
    if len(ranks) == 1:
        return f"rank {ranks[0]}'s loader workers grow"
    return f"the loader workers of {words.ranks(ranks)} grow"


def _pace(facts: RankFacts, rate: float) -> str:
    steps_per_s = facts.loop_rate("steps")
    if steps_per_s and rate / steps_per_s >= 0.01:
        return f"{words.size(rate / steps_per_s)} a step"
    return f"{words.size(rate * 60)} a minute"
