"""Ranks issued incompatible operations, or wait for each other in a cycle."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import islice

from rankwatch.protocol import Op
from rankwatch_server.diagnosis import words
from rankwatch_server.diagnosis.findings import Depth, Finding
from rankwatch_server.diagnosis.loops.membership import is_in_loop
from rankwatch_server.diagnosis.situation import Situation
from rankwatch_server.diagnosis.snapshot import RankFacts
from rankwatch_server.diagnosis.text import collective_mismatch as say
from rankwatch_server.diagnosis.waits import disagreements, garbage, habits
from rankwatch_server.diagnosis.waits.disagreements import Disagreement, Side
from rankwatch_server.diagnosis.waits.graph import (
    CREATIONS,
    Wait,
    waiters_of,
)

#: Members that have not come yet may break a tie, so the verdict waits for them this long.
LATECOMERS_S = 3.0
#: So many disagreements are looked through for one that explains a wait.
MAX_DISAGREEMENTS = 8


@dataclass
class State:
    #: A fingerprint of all ranks' remembered operations, if they were found to agree.
    agreed: int | None = None
    #: Whether a disagreement was blocking, and whether one that blocks nothing had been found.
    blocked: bool = False
    differed: bool = False
    #: When the ranks were first seen to disagree.
    noticed_at: float | None = None


def find(situation: Situation, state: State) -> list[Finding]:
    heard = hash(tuple([facts.fingerprint for facts in situation.ranks.values()]))
    found = (
        []
        if heard == state.agreed
        else list(islice(disagreements.find(situation), MAX_DISAGREEMENTS))
    )
    state.agreed = None if found else heard
    state.noticed_at = (state.noticed_at or situation.now) if found else None
    since = [_blocks_since(situation, each) for each in found]
    blocking = [(each, at) for each, at in zip(found, since, strict=True) if at is not None]
    harmless = [each for each, at in zip(found, since, strict=True) if at is None]
    hang = aside = None
    if (choked := _choked(situation)) is not None:
        hang = _disagreement(situation, *choked)
    elif blocking:
        if state.blocked or _is_settled(situation, blocking[0][0]):
            hang = _disagreement(situation, *blocking[0])
    elif situation.graph.waits:
        hang = _rival_groups(situation) or _cycle(situation) or _unanswered(situation)
    is_aside = bool(harmless) and (not choked and (harmless[0].is_silent or not (blocking or hang)))
    if is_aside and (state.differed or _has_proved_harmless(situation, harmless[0], state)):
        aside = _disagreement(situation, harmless[0], None)
    state.blocked, state.differed = bool(blocking and hang), aside is not None
    return [each for each in (hang, aside) if each is not None]


def _choked(situation: Situation) -> tuple[Disagreement, float] | None:
    """The first rank to fail of its own accord did so on a mismatch's wrong values."""
    failed = [x for x in situation.raised if situation.state(x.rank) == "failed"]
    own = [facts for facts in failed if not facts.lost_a_peer]
    first = min(own, key=lambda facts: facts.error_at or 0.0, default=None)
    found = garbage.source(situation, first) if first else None
    return (found, first.error_at or first.at) if first and found else None


def _waits_of(situation: Situation, found: Disagreement) -> list[Wait]:
    known = {rank for side in found.sides for rank in side.ranks}
    return [wait for wait in situation.graph.waits if not known.isdisjoint(wait.waiters)]


def _blocks_since(situation: Situation, found: Disagreement) -> float | None:
    """It explains a death in it, a wait in it, and the later waits of ranks that it has shifted."""
    if found.is_silent:
        return None
    waits, graph = _waits_of(situation, found), situation.graph
    places = {
        (side.op.group, number)
        for side in found.sides
        for number in (side.op.number, side.op.index)
    }
    within = any(
        (w.op.group, w.op.number) in places or (w.op.group, w.op.index or -1) in places
        for w in waits
    )
    last = [facts for facts in situation.departed if _ended_in(situation, facts, found)]
    # A live rank that is waited for, or one that died later on, is the better reason.
    finished = all(_has_finished(situation, rank, waits) for rank in graph.roots)
    shifted = bool(waits) and found.aspect != "dtype" and finished
    if within or shifted or any(wait.mixed for wait in waits):
        return situation.since(waits)
    return min((facts.left_at or facts.at for facts in last), default=None)


def _has_finished(situation: Situation, rank: int, waits: list[Wait]) -> bool:
    facts = situation.ranks[rank]
    return situation.state(rank) == "finished" or any(
        facts.has_destroyed(w.op.group) for w in waits
    )


def _ended_in(situation: Situation, facts: RankFacts, found: Disagreement) -> bool:
    """It failed with hardly another operation on that group."""
    op = found.sides[0].op
    count = facts.report.lanes.get(op.group)
    is_near = count is not None and count <= max(op.number, op.index or 0) + 1
    return is_near and situation.state(facts.rank) != "finished"


def _has_proved_harmless(situation: Situation, found: Disagreement, state: State) -> bool:
    """While one of its ranks waits, or has yet to say where it stands, it may still be a hang."""
    ranks = [rank for side in found.sides for rank in side.ranks]
    is_open = any(situation.state(rank) in ("waiting", "idle", "silent") for rank in ranks)
    # A rank says that it has stopped only a moment after its last call.
    is_open |= bool(situation.live) and not situation.has_passed(
        LATECOMERS_S, state.noticed_at or 0.0
    )
    return (found.is_silent or not is_open) and _is_settled(situation, found)


def _is_settled(situation: Situation, found: Disagreement) -> bool:
    """Until the ranks have come to rest, it may yet turn out that one of them ran out of data."""
    waits = _waits_of(situation, found)
    noticed_at = max(situation.ranks[side.ranks[0]].evidence_at for side in found.sides)
    noticed_at = min((wait.last_arrival_at for wait in waits), default=noticed_at)
    states = (situation.state(rank) for side in found.sides for rank in side.ranks)
    moving = not waits and "running" in states
    is_early = bool(found.to_come or moving) and not situation.has_passed(LATECOMERS_S, noticed_at)
    return not is_early and all(map(situation.is_blocked, waits))


def _disagreement(situation: Situation, found: Disagreement, since: float | None) -> Finding:
    reading = habits.read(situation, found)
    wording = say.of_disagreement(situation, found, reading, hangs=since is not None)
    finding = _finding(situation, found.sides, wording, since)
    finding.subject = "wrong results" if found.is_silent else ""
    return finding


def _rival_groups(situation: Situation) -> Finding | None:
    """A member will never come, since it gave the call that made the group other ranks."""
    for wait in situation.graph.waits:
        wanted = wait.group
        if wanted is None:
            continue
        sides: dict[str, Side] = {}
        for rank in wait.missing:
            groups = situation.ranks[rank].groups
            for group in groups.values() if wanted.id not in groups else ():
                rival = group.name == wanted.name and group.members != wanted.members
                if rival and not group.destroyed:
                    made = Op(group.id, "", 1, "new_group")
                    sides.setdefault(group.id, Side([], made)).ranks.append(rank)
        if sides and situation.is_blocked(wait):
            made = wait.op if wait.op.name == "new_group" else Op(wanted.id, "", 1, "new_group")
            waiting = Side(sorted(wait.waiters), made)
            wording = say.of_cycle("creation")
            return _finding(situation, [waiting, *sides.values()], wording, wait.since)
    return None


def _cycle(situation: Situation) -> Finding | None:
    graph = situation.graph
    ranks = graph.cycle()
    if not ranks:
        return None
    on_cycle = set(ranks)
    waits = [wait for wait in graph.waits if not on_cycle.isdisjoint(wait.waiters)]
    if not all(map(situation.is_blocked, waits)):
        return None
    states = {situation.states[rank] for wait in waits for rank in wait.missing}
    to_come = not states.isdisjoint(("running", "busy", "idle"))
    if to_come and min(wait.settled_s for wait in waits) < LATECOMERS_S:
        return None
    sides = [Side(sorted(wait.waiters), next(iter(wait.waiters.values()))) for wait in waits]
    names = {side.op.name for side in sides}
    kind = "transfer" if names & {"send", "recv"} else "order"
    kind = "creation" if names.intersection(CREATIONS[1:]) else kind
    since = situation.since(waits)
    return _finding(situation, _merge_across_groups(sides), say.of_cycle(kind), since, sides)


def _merge_across_groups(sides: list[Side]) -> list[Side]:
    """Ranks at the same call, each in a group of its own, are on the same side."""
    merged: dict[Hashable, Side] = {}
    for index, side in enumerate(sides):
        op = side.op
        own = op.site is None or op.name in ("send", "recv", "new_group")
        if own:
            merged[index] = side
        else:
            key = op.name, op.site and (op.site.file, op.site.line)
            merged.setdefault(key, Side([], op)).ranks.extend(side.ranks)
    return list(merged.values()) if len(merged) > 1 else sides


def _unanswered(situation: Situation) -> Finding | None:
    """Most ranks ran to their end, and the rest issued one collective more."""
    for wait in situation.graph.waits:
        if len(wait.missing) <= len(wait.waiters):
            continue
        done = [
            rank
            for rank in wait.missing
            if situation.state(rank) == "finished"
            or situation.ranks[rank].has_destroyed(wait.op.group)
        ]
        rank, op = next(iter(wait.waiters.items()))
        if len(done) < len(wait.missing):
            continue
        if op.name == "init_process_group" or is_in_loop(situation.ranks[rank], op):
            continue
        if situation.is_blocked(wait):
            culprits = sorted(wait.waiters)
            return Finding(
                kind="collective_mismatch",
                severity="critical",
                culprits=culprits,
                timeout_at=situation.timeout_at([wait]),
                details={"aspect": "operation"},
                blocks_since=wait.since,
                depth=Depth.PROGRAM,
                **say.unanswered(situation, Side(culprits, op), done),
            )
    return None


def _finding(
    situation: Situation,
    sides: list[Side],
    wording: say.Wording,
    since: float | None,
    shown: list[Side] | None = None,
) -> Finding:
    everyone = sorted({rank for side in sides for rank in side.ranks})
    weights = [side.weight for side in sides]
    largest = sides[weights.index(max(weights))]
    majority = weights.count(largest.weight) == 1
    if len(sides) == 2 and wording.reading.odd is not None:
        largest, majority = sides[sides[0] is wording.reading.odd], True
    culprits = sorted(set(everyone).difference(largest.ranks)) if majority else everyone
    culprits = culprits or everyone
    if since is not None and situation.divergence is not None:
        # The hang is the late result of a batch that was skipped.
        culprits, majority = situation.divergence.culprits, True
        wording = say.after_divergence(wording, situation.divergence)
    blamed = set(culprits)
    shown = sorted(
        shown or sides,
        key=lambda side: (side.ranks[0] not in blamed, len(side.ranks), side.ranks[0]),
    )
    waits = [] if since is None else situation.graph.waits
    return Finding(
        kind="collective_mismatch",
        severity="critical",
        culprits=culprits,
        waiting=waiters_of(waits, but=culprits),
        timeout_at=situation.timeout_at(waits),
        details={"aspect": wording.aspect, "sides": [words.rank_set(x.ranks) for x in shown[:16]]},
        blocks_since=since,
        depth=Depth.PROGRAM,
        harm=0.0 if since is None else situation.now - since,
        is_unsure=not majority,
        sides=say.arguments(shown, wording.aspect),
        **say.text(situation, shown, wording, has_majority=majority),
    )
