"""The job still runs, but ranks now pair different batches: one skipped a batch or a backward."""

from __future__ import annotations

import bisect
from collections import defaultdict
from typing import Any

from rankwatch.protocol import Pass, is_pair_lane
from rankwatch_server.diagnosis import words
from rankwatch_server.diagnosis.findings import Finding
from rankwatch_server.diagnosis.loops.cohorts import Cohort, Member, find_cohorts, issued_by
from rankwatch_server.diagnosis.situation import Situation

#: Ranks must have agreed for this many beats, or their ratio was never constant.
AGREED_BEATS = 4
#: And must go on for this many more: one that blocks straight away is another rule's.
DIFFERING_BEATS = 2
MAX_KINDS_OF_BEAT = 5
MAX_SIDES = 8


def find(situation: Situation) -> Finding | None:
    memory = situation.memory
    first = memory.divergence
    if first is not None and _is_healed(situation, first):
        first = None
    if situation.cohorts_off_beat and (first is None or not first.details["confirmed"]):
        found = map(_divergence, situation.cohorts_off_beat)
        first = min(filter(None, found), key=lambda each: each.details["batch"], default=first)
    memory.divergence = first
    return first if first is not None and first.details["confirmed"] else None


def _is_healed(situation: Situation, first: Finding) -> bool:
    """The two sides are in the same pass, and have issued equally much at the same batch."""
    pair = [situation.ranks[first.details[side]] for side in ("rank", "peer")]
    for cohort in find_cohorts(pair, [first.details["lane"]]):
        loader_passes = [member.loader_pass for member in cohort.members]
        if len(loader_passes) == 2:
            common = min(loader_pass.finished for loader_pass in loader_passes)
            same_pass = loader_passes[0].start.get(cohort.lane, 0) == first.details["start"]
            if same_pass and common < first.details["batch"]:
                continue
            if _differ(loader_passes, cohort.lane, common, first.details["every"]) is False:
                return True
    return False


def _differ(loader_passes: list[Pass], lane: str, batch: int, every: int) -> bool | None:
    """Over a whole beat, since a rank that is one batch late agrees for a part of each."""
    for each in range(batch, max(0, batch - every), -max(1, every // 16)):
        counts = {issued_by(loader_pass, lane, each) for loader_pass in loader_passes}
        if None in counts:
            return None
        if len(counts) > 1:
            return True
    return False


def _divergence(cohort: Cohort) -> Finding | None:
    lane = cohort.lane
    common = min([member.loader_pass.finished for member in cohort.members])
    beats = cohort.members[0].loader_pass.rhythms[lane].beats
    if not beats or common < AGREED_BEATS:
        return None
    every = max(1, max(beats, key=lambda beat: beat[2])[0])
    sides: dict[object, Pass] = {}
    for member in cohort.members:
        loader_pass = member.loader_pass
        sides.setdefault(
            (issued_by(loader_pass, lane, common), loader_pass.rhythms[lane].batch % every),
            loader_pass,
        )
    loader_passes = list(sides.values())[:MAX_SIDES]
    if len(loader_passes) < 2 or not _differ(loader_passes, lane, common, every):
        return None
    batch = bisect.bisect_left(
        range(common + 1), True, key=lambda each: bool(_differ(loader_passes, lane, each, every))
    )
    # Batches that are replayed after a resume agree too, but communicate nothing.
    habit = [
        issued_by(loader_passes[0], lane, batch - 1 - back * every)
        for back in range(AGREED_BEATS + 1)
    ]
    if len(set(habit)) < len(habit) or _differ(loader_passes, lane, batch - 1, every) is not False:
        return None

    issued: dict[int, list[Member]] = defaultdict(list)
    for member in cohort.members:
        count = issued_by(member.loader_pass, lane, batch)
        if count is not None:
            issued[count].append(member)
    fewer, more = issued[min(issued)], issued[max(issued)]
    skipped = (
        not _kept_its_rhythm(fewer[0].loader_pass, lane, batch, every)
        or _kept_its_rhythm(more[0].loader_pass, lane, batch, every)
        or len(fewer) < len(more)
    )
    odd, steady = (fewer, more) if skipped else (more, fewer)
    kinds = {beat[:2] for beat in steady[0].loader_pass.rhythms[lane].beats}
    if len(issued) < 2 or len(kinds) > (2 if is_pair_lane(lane) else MAX_KINDS_OF_BEAT):
        return None
    details = {
        "batch": batch,
        "lane": lane,
        "start": cohort.members[0].loader_pass.start.get(lane, 0),
        "every": every,
        "rank": odd[0].facts.rank,
        "peer": steady[0].facts.rank,
        "skipped": skipped,
        "confirmed": common - batch >= DIFFERING_BEATS * every,
    }
    return _finding(odd, steady, max(issued) - min(issued), details)


def _kept_its_rhythm(loader_pass: Pass, lane: str, batch: int, every: int) -> bool:
    counts = [issued_by(loader_pass, lane, batch - back * every) for back in range(3)]
    known = [count for count in counts if count is not None]
    return len(known) == 3 and known[0] - known[1] == known[1] - known[2]


def _finding(odd: list[Member], steady: list[Member], gap: int, details: dict[str, Any]) -> Finding:
    culprits = sorted(member.facts.rank for member in odd)
    others = sorted(member.facts.rank for member in steady)
    loader_pass, batch = odd[0].loader_pass, words.count(details["batch"])
    operations = words.count(gap, "message" if is_pair_lane(details["lane"]) else "collective")
    if details["skipped"]:
        what = f"skipped batch {batch} of epoch {loader_pass.epoch}, or its backward pass"
        cure = (
            "Skip on all ranks or on none: agree with an `all_reduce` of a flag, or keep the "
            "backward pass and multiply the loss by zero. Look for a `continue` or a caught "
            "exception in the loop."
        )
    else:
        what = f"issued an extra collective in batch {batch} of epoch {loader_pass.epoch}"
        cure = "Find the collective that only some ranks call in the loop, and call it on all."
    details["what"] = f"{words.ranks(culprits)} {what}"
    return Finding(
        kind="out_of_step",
        severity="warning",
        culprits=culprits,
        summary=words.sentence(f"{details['what']}; the ranks are now out of step"),
        why=words.sentences(
            f"until then every rank issued the same operations for each batch of the "
            f"loop{words.at(loader_pass.site)}",
            f"in batch {batch} (index {words.count(details['batch'] - 1)}), "
            f"{words.ranks(culprits)} issued {operations} "
            f"{'fewer' if details['skipped'] else 'more'} than {words.ranks(others)}",
            "each exchange since pairs different batches, and if the loop runs to the end of "
            "its data, the job will hang there",
        ),
        next=cure,
        location=loader_pass.site,
        details=details,
    )
