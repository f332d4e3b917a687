"""Loaders, with ranks on which they are alike folded together."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable

from rankwatch.protocol import Pass
from rankwatch_server.diagnosis import words
from rankwatch_server.diagnosis.cohorts import Member
from rankwatch_server.diagnosis.snapshot import RankFacts
from rankwatch_server.views import basics, models

MAX_LOOPS = 4
MAX_ROWS_OF_A_LOOP = 12


def loaders(ranks: Iterable[RankFacts]) -> list[models.Loader]:
    loops: dict[str, dict[Hashable, list[Member]]] = defaultdict(lambda: defaultdict(list))
    for facts in ranks:
        latest = facts.loops.items()
        for loop, number in latest if len(latest) <= MAX_LOOPS else list(latest)[-MAX_LOOPS:]:
            walk = facts.passes[number]
            ended_at = None if walk.state == "open" else walk.position
            key = walk.dataset, walk.size, walk.length, walk.epoch, walk.state, ended_at
            loops[loop][key].append(Member(facts, walk))
    rows = []
    for number, (_, folds) in enumerate(sorted(loops.items())[: 2 * MAX_LOOPS]):
        ordered = sorted(
            folds.values(), key=lambda fold: fold[0].walk.length or fold[0].walk.position
        )
        del ordered[MAX_ROWS_OF_A_LOOP // 2 : -MAX_ROWS_OF_A_LOOP // 2]  # keep both extremes
        rows += [_row(number, fold) for fold in ordered]
    return rows


def ends_at(facts: RankFacts, walk: Pass) -> float | None:
    rate = facts.rate("batches")
    if walk.state != "open" or walk.length is None or not rate or facts.left_at is not None:
        return None
    if facts.report.activity.doing != "working":
        return None
    return facts.moved_at + max(0, walk.length - walk.position) / rate


def _row(number: int, fold: list[Member]) -> models.Loader:
    slowest = min(fold, key=lambda member: member.walk.position)
    facts, walk = slowest.facts, slowest.walk
    return models.Loader(
        ranks=words.rank_set([member.facts.rank for member in fold]),
        rank_count=len(fold),
        loader=number,
        name=walk.name,
        dataset=walk.dataset,
        size=walk.size,
        length=walk.length,
        epoch=walk.epoch,
        position=walk.position,
        state=walk.state,
        evened=walk.evened,
        location=basics.location(walk.site),
        ceiling=_ceiling(facts, walk),
        ends_at=basics.maybe_moment(ends_at(facts, walk)),
    )


def _ceiling(facts: RankFacts, walk: Pass) -> dict[models.Metric, float]:
    unknown = walk.state == "abandoned" or (walk.state == "open" and walk.length is None)
    if walk is not facts.current_pass() or unknown:
        return {}
    report = facts.report
    left = max(0, (walk.length or 0) - walk.position) if walk.state == "open" else 0
    unfinished = left + walk.position - walk.finished
    steps, batches = facts.rate("steps"), facts.rate("batches")
    collectives = 0.0
    for lane, count in report.lanes.items():
        if (rhythm := walk.rhythms.get(lane)) and rhythm.beats and not facts.is_background(lane):
            every, ops, _ = max(rhythm.beats, key=lambda beat: beat[2])
            collectives += (
                rhythm.count + (walk.finished - rhythm.batch + unfinished) // max(1, every) * ops
            )
        elif not facts.is_background(lane):
            collectives += count
    ceiling: dict[models.Metric, float] = {
        "batches": report.batches + left,
        "collectives": collectives,
    }
    if not unfinished or (steps and batches):
        ceiling["steps"] = round(report.steps + unfinished * (steps or 0.0) / (batches or 1.0))
    return ceiling
