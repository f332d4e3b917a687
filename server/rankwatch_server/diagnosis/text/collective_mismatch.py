"""The words of ``collective_mismatch``."""

from __future__ import annotations

from typing import NamedTuple

from rankwatch_server.diagnosis import words
from rankwatch_server.diagnosis.findings import Text
from rankwatch_server.diagnosis.loops.divergence import Divergence
from rankwatch_server.diagnosis.situation import Situation
from rankwatch_server.diagnosis.text import out_of_step
from rankwatch_server.diagnosis.waits.disagreements import Disagreement, Side, batches_by_markers
from rankwatch_server.diagnosis.waits.graph import (
    line_of,
)

_CURES = {
    "operation": "Every rank must issue the same collectives in the same order. Call it on all "
    "ranks, or on none: to run a DDP model on one rank, call `model.module`.",
    "size": "If these are meant to be the same call, pad the tensors to one size, or use "
    "`all_gather_object`. If not, one side has a collective that the other lacks.",
    "dtype": "Cast the tensor to one dtype on all ranks before the call.",
    "root": "Pass the same `src` or `dst`, a global rank, on all ranks.",
    "reduction": "Pass the same `op` on all ranks.",
    "step markers": "Every rank must mark the same steps between two collectives: give all the "
    "same number of batches, and mark no step on some ranks only.",
    "transfer": "Order the calls so that every send meets its receive, with the same tag: let "
    "even ranks send first, or post both with `batch_isend_irecv`.",
    "creation": "Every rank must call `new_group` for every group, in the same order and with "
    "the same ranks, even for groups that it is not in.",
    "order": "Every member of a group must issue its collectives, and all ranks must visit their "
    "groups in the same order.",
}


_NO_MAJORITY = "no side has a majority, so any of them may be the wrong one"


class Wording(NamedTuple):
    """What sets one sort of mismatch apart."""

    heading: str
    aspect: str
    cure: str
    note: str | None = None


def of_disagreement(situation: Situation, found: Disagreement, *, hangs: bool) -> Wording:
    aspect, note = found.aspect, None
    if found.aborted and hangs:
        note = f"{words.ranks(found.aborted)} died of it: gloo aborts a rank that is sent too much"
    elif aspect == "step markers":
        note = "devices that run their programs in lockstep hang there"
        short, long = batches_by_markers(situation, found.sides)
        if short < long:
            fewest = min(found.sides, key=lambda side: side.op.markers or 0)
            note = (
                f"{words.ranks(fewest.ranks)} drew {words.batches(short)}, against {long}; {note}"
            )
    elif not hangs:
        note = "this does not hang the job, but the results are wrong"
    name, word = found.sides[0].op.name, "before" if aspect == "step markers" else "in"
    heading = f"ranks disagree on the {aspect} {word} {name}"
    heading = "ranks issued different collectives" if aspect == "operation" else heading
    return Wording(heading, aspect, _CURES[aspect], note)


def of_cycle(aspect: str) -> Wording:
    creates = aspect == "creation"
    heading = "ranks create groups differently" if creates else "ranks wait for each other"
    return Wording(heading, aspect, _CURES[aspect])


def after_divergence(wording: Wording, divergence: Divergence) -> Wording:
    note = f"the cause came earlier: {out_of_step.what_happened(divergence)}"
    return wording._replace(cure=out_of_step.cure(divergence), note=note)


def text(situation: Situation, shown: list[Side], wording: Wording, *, has_majority: bool) -> Text:
    """``shown`` has the culprits' side first."""
    (heading, aspect, cure, note), odd, other = wording, shown[0], shown[-1]
    return Text(
        summary=words.sentence(
            f"{heading}: {_brief(situation, odd, aspect)}, {_brief(situation, other, aspect)}"
            + (", and so on" if len(shown) > 2 else "")
        ),
        why=words.sentences(
            words.listing(shown, say=lambda side: _describe(situation, side, aspect)),
            note,
            None if has_majority else _NO_MAJORITY,
        ),
        next=cure,
        location=line_of(situation.ranks[odd.ranks[0]], odd.op)
        or situation.ranks[odd.ranks[0]].report.activity.where,
    )


def unanswered(situation: Situation, side: Side, done: list[int]) -> Text:
    called = f"{words.ranks(side.ranks)} called {side.op.name}"
    return Text(
        summary=words.sentence(f"{called}, which {words.ranks(done)} never did"),
        why=words.sentences(
            _describe(situation, side, "operation"),
            f"{words.ranks(done)} finished without it. The extra call may be an earlier one, "
            "which paired with one of theirs",
        ),
        next=_CURES["operation"],
        location=line_of(situation.ranks[side.ranks[0]], side.op),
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
