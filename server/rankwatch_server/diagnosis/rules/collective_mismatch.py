"""Ranks issued incompatible operations, or wait for each other in a cycle."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from operator import attrgetter

import msgspec

from rankwatch.protocol import Op
from rankwatch_server.diagnosis import words
from rankwatch_server.diagnosis.findings import Finding
from rankwatch_server.diagnosis.rules.rank_exhausted import is_in_loop
from rankwatch_server.diagnosis.situation import Situation
from rankwatch_server.diagnosis.waits.graph import CREATIONS, first_timeout, line_of, waiters_of

#: Members that have not come yet may break a tie, so the verdict waits for them this long.
LATECOMERS_S = 3.0
#: Where a group's members remember more different histories, the rest are compared by their ends.
MAX_HISTORIES = 256

_EQUAL_SIZES = ("all_reduce", "broadcast", "reduce", "gather", "scatter")


def _name(op: Op) -> str:
    """gloo records a reduce_scatter as an all_reduce, unless our own note says otherwise."""
    return "all_reduce" if op.name == "reduce_scatter" and not op.on_device else op.name


def _elements(op: Op) -> int | None:
    """Our notes lack a reduce_scatter's input, and on NCCL show gathers that may be uneven."""
    recorded = op.channel != op.group
    equal = (
        op.name in _EQUAL_SIZES
        or (op.name == "all_gather" and (recorded or not op.on_device))
        or (op.name == "reduce_scatter" and recorded)
    )
    return sum(math.prod(shape) for shape in op.shapes) if equal and op.shapes else None


def _bits(op: Op) -> int:
    width = re.search(r"\d+", op.dtype or "")
    return (_elements(op) or 0) * (int(width[0][:3]) if width else 8)


#: What must be equal on all members, where it is known; and the cure when it is not.
_ASPECTS: dict[str, tuple[Callable[[Op], Hashable], str]] = {
    "operation": (
        _name,
        "Every rank must issue the same collectives in the same order. Call it on all ranks, or "
        "on none: to run a DDP model on one rank, call `model.module`.",
    ),
    "size": (
        _elements,
        "If these are meant to be the same call, pad the tensors to one size, or use "
        "`all_gather_object`. If not, one side has a collective that the other lacks.",
    ),
    "dtype": (lambda op: op.dtype, "Cast the tensor to one dtype on all ranks before the call."),
    "root": (lambda op: op.root, "Pass the same `src` or `dst`, a global rank, on all ranks."),
    "reduction": (lambda op: op.reduction, "Pass the same `op` on all ranks."),
    "step markers": (
        lambda op: op.markers,
        "Every rank must mark the same steps between two collectives: give all the same number of "
        "batches, and mark no step on some ranks only.",
    ),
}
#: All that those aspects are read from.
_compared = attrgetter(
    "name", "shapes", "dtype", "root", "reduction", "markers", "channel", "on_device"
)
_CYCLE_CURES = {
    "transfer": "Order the calls so that every send meets its receive, with the same tag: let "
    "even ranks send first, or post both with `batch_isend_irecv`.",
    "creation": "Every rank must call `new_group` for every group, in the same order and with "
    "the same ranks, even for groups that it is not in.",
    "order": "Every member of a group must issue its collectives, and all ranks must visit their "
    "groups in the same order.",
}


class Side(msgspec.Struct, gc=False):
    ranks: list[int]
    #: The first of these ranks' own record.
    op: Op
    #: Ranks that left no record, but that the way they died puts on this side.
    presumed: int = 0

    @property
    def weight(self) -> int:
        return len(self.ranks) + self.presumed


def find(situation: Situation) -> Finding | None:
    found = _disagreement(situation)
    if found is not None or not situation.graph.waits:
        return found
    return _rival_groups(situation) or _cycle(situation) or _unanswered(situation)


def _disagreement(situation: Situation) -> Finding | None:
    """The first operation that ranks issued under the same number in different forms."""
    heard = hash(tuple([facts.fingerprint for facts in situation.ranks.values()]))
    if heard != situation.before.agreed:
        records = [item for item in _records(situation).items() if len(item[1]) > 1]
        # The recorder's channels first: they show the earliest difference, ours only a first call.
        for _, found in sorted(records, key=lambda item: ("/" not in item[0][0], item[0][1])):
            for aspect, (value, _) in _ASPECTS.items() if _vary(found.values()) else ():
                sides = _split(list(found.values()), value)
                if len(sides) > 1:
                    return _judge_disagreement(situation, sides, aspect)
    situation.memory.agreed = heard
    return None


def _records(situation: Situation) -> dict[tuple[str, int], dict[int, Side]]:
    """Of the groups whose members remember different things. One rank speaks for all alike."""
    alike: dict[tuple[str, int], list[int]] = defaultdict(list)
    for rank, facts in situation.ranks.items():
        for group_and_print in facts.group_prints.items():
            alike[group_and_print].append(rank)
    versions = Counter(group for group, _ in alike)
    speakers: dict[int, dict[str, list[int]]] = defaultdict(dict)
    in_full: set[int] = set()
    room = dict.fromkeys(versions, MAX_HISTORIES)
    for (group, _), ranks in alike.items():
        if versions[group] > 1:
            speakers[ranks[0]][group] = ranks
            room[group] -= 1
            if room[group] >= 0:
                in_full.add(ranks[0])
    records: dict[tuple[str, int], dict[int, Side]] = defaultdict(dict)
    for rank, spoken_for in speakers.items():
        facts = situation.ranks[rank]
        for op in facts.operations() if rank in in_full else facts.latest_operations():
            if op.group not in spoken_for:
                continue
            side = Side(spoken_for[op.group], op)
            if op.name not in ("send", "recv") and not (op.inferred and op.on_device):
                records[op.channel, op.number][rank] = side
            if op.index is not None:  # so that it meets the first call of a rank that was aborted
                records[op.group, op.index].setdefault(rank, side)
    return records


def _vary(records: Iterable[Side]) -> bool:
    first, *others = [_compared(record.op) for record in records]
    return others.count(first) < len(others)


def _split(records: list[Side], value: Callable[[Op], Hashable]) -> list[Side]:
    sides: dict[Hashable, Side] = {}
    for record in records:
        if (key := value(record.op)) is not None:
            sides.setdefault(key, Side([], record.op)).ranks.extend(record.ranks)
    return list(sides.values())


def _judge_disagreement(situation: Situation, sides: list[Side], aspect: str) -> Finding | None:
    facts = situation.ranks[sides[0].ranks[0]]
    members = situation.snapshot.members(facts.groups.get(sides[0].op.group))
    known = {rank for side in sides for rank in side.ranks}
    to_come = [
        rank for rank in members if rank not in known and situation.presence.get(rank) == "live"
    ]
    noticed_at = max(situation.ranks[side.ranks[0]].evidence_at for side in sides)
    waits = [wait for wait in situation.graph.waits if not known.isdisjoint(wait.waiters)]
    noticed_at = min((wait.last_arrival_at for wait in waits), default=noticed_at)
    # Until the ranks have come to rest, it may yet turn out that one of them ran out of data.
    moving = any(situation.state(rank) == "running" for rank in known) and not waits
    unsettled = (to_come or moving) and situation.now - noticed_at < LATECOMERS_S
    if not (situation.previous("collective_mismatch") or situation.snapshot.recorded) and (
        unsettled or not all(map(situation.is_blocked, waits))
    ):
        return None
    aborted = [
        rank for rank in members if rank not in known and situation.presence.get(rank) == "lost"
    ]
    note = None
    if aborted and aspect in ("size", "dtype"):
        note = f"{words.ranks(aborted)} died of it: gloo aborts a rank that is sent too much"
        smallest = min(sides, key=lambda side: _bits(side.op))
        if len({_bits(side.op) for side in sides}) == 2 and len(smallest.ranks) * 2 >= len(known):
            smallest.presumed = len(aborted)
    elif aspect == "step markers":
        note = _blame_fewer_batches(situation, sides)
    elif not situation.graph.waits and aspect in ("dtype", "reduction"):
        note = "this does not hang the job, but the results are wrong"
    name, word = sides[0].op.name, "before" if aspect == "step markers" else "in"
    heading = (
        "ranks issued different collectives"
        if aspect == "operation"
        else f"ranks disagree on the {aspect} {word} {name}"
    )
    return _finding(situation, sides, heading, aspect, _ASPECTS[aspect][1], note)


def _blame_fewer_batches(situation: Situation, sides: list[Side]) -> str:
    fewest, *_, most = sorted(sides, key=lambda side: side.op.markers or 0)
    short, long = (situation.ranks[side.ranks[0]].report.batches for side in (fewest, most))
    note = "devices that run their programs in lockstep hang there"
    if short >= long:
        return note
    most.presumed = situation.snapshot.world_size
    return f"{words.ranks(fewest.ranks)} drew {words.batches(short)}, against {long}; {note}"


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
            heading, cure = "ranks create groups differently", _CYCLE_CURES["creation"]
            return _finding(situation, [waiting, *sides.values()], heading, "creation", cure, None)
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
    heading = (
        "ranks create groups differently" if kind == "creation" else "ranks wait for each other"
    )
    return _finding(
        situation, _merge_across_groups(sides), heading, kind, _CYCLE_CURES[kind], None, sides
    )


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
            line = line_of(situation.ranks[rank], op)
            return Finding(
                kind="collective_mismatch",
                severity="critical",
                culprits=culprits,
                summary=words.sentence(
                    f"{words.ranks(culprits)} called {op.name}, which {words.ranks(done)} never did"
                ),
                why=words.sentences(
                    _describe(situation, Side(culprits, op), "operation"),
                    f"{words.ranks(done)} finished without it. The extra call may be an earlier "
                    "one, which paired with one of theirs",
                ),
                next=_ASPECTS["operation"][1],
                location=line,
                timeout_at=first_timeout([wait]),
                details={"aspect": "operation"},
            )
    return None


def _finding(
    situation: Situation,
    sides: list[Side],
    heading: str,
    aspect: str,
    cure: str,
    note: str | None,
    shown: list[Side] | None = None,
) -> Finding:
    everyone = sorted({rank for side in sides for rank in side.ranks})
    weights = [side.weight for side in sides]
    largest = sides[weights.index(max(weights))]
    majority = weights.count(largest.weight) == 1
    culprits = sorted(set(everyone).difference(largest.ranks)) if majority else everyone
    culprits = culprits or everyone
    divergence = situation.memory.divergence
    if divergence is not None:  # the hang is the late result of a batch that was skipped
        culprits, majority, cure = divergence.culprits, True, divergence.next
        note = f"the cause came earlier: {divergence.details['what']}"
    blamed = set(culprits)
    shown = sorted(
        shown or sides,
        key=lambda side: (side.ranks[0] not in blamed, len(side.ranks), side.ranks[0]),
    )
    odd, other = shown[0], shown[-1]
    return Finding(
        kind="collective_mismatch",
        severity="critical",
        culprits=culprits,
        waiting=waiters_of(situation.graph.waits, but=culprits),
        summary=words.sentence(
            f"{heading}: {_brief(situation, odd, aspect)}, {_brief(situation, other, aspect)}"
            + (", and so on" if len(shown) > 2 else "")
        ),
        why=words.sentences(
            words.listing(shown, say=lambda side: _describe(situation, side, aspect)),
            note,
            None if majority else "no side has a majority, so any of them may be the wrong one",
        ),
        next=cure,
        location=line_of(situation.ranks[odd.ranks[0]], odd.op)
        or situation.ranks[odd.ranks[0]].report.activity.where,
        timeout_at=first_timeout(situation.graph.waits),
        details={"aspect": aspect, "sides": [words.rank_set(side.ranks) for side in shown[:16]]},
    )


def _brief(situation: Situation, side: Side, aspect: str) -> str:
    op = side.op
    values = {
        "size": ", ".join(str(list(shape)) for shape in op.shapes),
        "dtype": op.dtype,
        "root": f"rank {op.root}",
        "reduction": op.reduction,
        "step markers": op.markers,
    }
    if aspect in values:
        return f"{words.ranks(side.ranks, 'has', 'have')} {values[aspect]}"
    group = _on_group(situation, side) if aspect in ("order", "creation") else ""
    verbs = ("called",) if op.state == "done" else ("is in", "are in")
    return f"{words.ranks(side.ranks, *verbs)} {words.operation(op)}{group}"


def _describe(situation: Situation, side: Side, aspect: str) -> str:
    op = side.op
    line = line_of(situation.ranks[side.ranks[0]], op)
    extra = {"root": f" with root {op.root}", "reduction": f" with {op.reduction}"}.get(aspect, "")
    call = f"{words.operation(op)}{words.tensor(op)}{extra}{_on_group(situation, side)}"
    return f"{words.ranks(side.ranks)} called {call}{words.at(line)}"


def _on_group(situation: Situation, side: Side) -> str:
    snapshot = situation.snapshot
    group = situation.ranks[side.ranks[0]].groups.get(side.op.group)
    label = words.group_label(group, snapshot.world_size)
    if label == "world" or group is None:
        return ""
    word = "for" if side.op.name == "new_group" else "on"
    return f" {word} {label} of {words.ranks(snapshot.members(group))}"
