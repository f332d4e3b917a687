"""The words of ``collective_mismatch``."""

from __future__ import annotations

from typing import NamedTuple

from rankwatch.protocol import Op
from rankwatch_server.diagnosis import words
from rankwatch_server.diagnosis.findings import Cause, Text, related
from rankwatch_server.diagnosis.loops.divergence import Divergence
from rankwatch_server.diagnosis.situation import Situation
from rankwatch_server.diagnosis.text import activity, out_of_step
from rankwatch_server.diagnosis.waits.disagreements import Disagreement, Side, batches_by_markers
from rankwatch_server.diagnosis.waits.graph import line_of
from rankwatch_server.diagnosis.waits.habits import Reading, training_frames

CURES: dict[Cause | None, str] = {
    None: "Every rank must issue the same collectives in the same order. Find the condition that "
    "sent the ranks to these different calls, and make it the same on all.",
    "extra_operation": "Make this call on all ranks, or on none: move it out of the condition "
    "that holds on only some.",
    "omitted_operation": "Make this call on every rank, even on one that has nothing to add: "
    "give it zeros, or agree on skipping it with an `all_reduce` of a flag.",
    "left_loop": "Leave the loop on all ranks in the same step: `all_reduce` the flag that ends "
    "it, with `ReduceOp.MAX`, and test the result.",
    "skipped_batch": out_of_step.SKIP_TOGETHER,
    "skipped_step": "This optimizer's step communicates, so skip it on all ranks or on none: "
    "`all_reduce` the overflow flag first, as `ShardedGradScaler` does.",
    "two_threads": "Give the other thread a group of its own, from `dist.new_group()`. Two "
    "threads on one group issue their collectives in a different order on each rank.",
    "sizes_differ": "If these are meant to be the same call, pad the tensors to one size, or use "
    "`all_gather_object`. If not, one side has a collective that the other lacks, as when a "
    "sharded module runs on only some ranks.",
    "dtypes_differ": "Cast the tensor to one dtype on all ranks before the call.",
    "roots_differ": "Pass the same `src` or `dst`, a global rank, on all ranks.",
    "reductions_differ": "Pass the same `op` on all ranks.",
    "step_markers_differ": "Every rank must mark the same steps between two collectives: give all "
    "the same number of batches, and mark no step on some ranks only.",
    "groups_differ": "Every rank must call `new_group` for every group, in the same order and "
    "with the same ranks, even for groups that it is not in.",
    "cycle": "Every member of a group must issue its collectives, and all ranks must visit their "
    "groups in the same order.",
}
_TRANSFER_CURE = (
    "Order the calls so that every send meets its receive, with the same tag: let even ranks send "
    "first, or post both with `batch_isend_irecv`."
)
_FORWARD_CURE = (
    "A DDP model's forward pass broadcasts its buffers. To run it on only some ranks, call "
    "`model.module`."
)
#: Each completes "rank 3 …".
_DEEDS: dict[Cause | None, str] = {
    "extra_operation": "issued an extra collective",
    "omitted_operation": "left out a collective",
    "left_loop": "left the loop early",
    "skipped_batch": "skipped a batch",
    "skipped_step": "skipped an optimizer step",
}
_OMISSIONS = ("omitted_operation", "skipped_batch", "skipped_step")
_NO_MAJORITY = "no side has a majority, so any of them may be the wrong one"


class Wording(NamedTuple):
    """What sets one sort of mismatch apart."""

    heading: str
    aspect: str
    reading: Reading
    cure: str
    note: str | None = None


def of_disagreement(
    situation: Situation, found: Disagreement, reading: Reading, *, hangs: bool
) -> Wording:
    aspect, cause, odd = found.aspect, reading.cause, reading.odd
    name, word = found.sides[0].op.name, "before" if aspect == "step markers" else "in"
    heading, cure = f"ranks disagree on the {aspect} {word} {name}", CURES[cause]
    if cause == "two_threads":
        heading = "two threads share one group"
    elif odd is not None and cause in _DEEDS:
        heading = f"{words.ranks(odd.ranks)} {_DEEDS[cause]}"
        if cause == "extra_operation" and _is_ddp_forward(situation, odd):
            cure = _FORWARD_CURE
    elif aspect == "operation":
        heading = "ranks issued different collectives"
    return Wording(heading, aspect, reading, cure, _note(situation, found, hangs=hangs))


def _is_ddp_forward(situation: Situation, side: Side) -> bool:
    frames = training_frames(situation.ranks[side.ranks[0]])
    return any(
        x.file.endswith("parallel/distributed.py") and x.function == "forward" for x in frames
    )


def _note(situation: Situation, found: Disagreement, *, hangs: bool) -> str | None:
    if found.choked is not None and (error := situation.ranks[found.choked].report.error):
        return (
            f"rank {found.choked} then raised {activity.exception(error)}{words.at(error.site)}, "
            "on what it had received"
        )
    if found.aborted and hangs:
        return f"{words.ranks(found.aborted)} died of it: gloo aborts a rank that is sent too much"
    if found.aspect == "step markers":
        note = "devices that run their programs in lockstep hang there"
        short, long = batches_by_markers(situation, found.sides)
        fewest = min(found.sides, key=lambda side: side.op.markers or 0)
        drew = f"{words.ranks(fewest.ranks)} drew {words.batches(short)}, against {long}; "
        return drew * (short < long) + note
    return None if hangs else "this does not hang the job, but the results are wrong"


def of_cycle(aspect: str) -> Wording:
    if aspect == "creation":
        heading = "ranks create groups differently"
        return Wording(heading, aspect, Reading("groups_differ"), CURES["groups_differ"])
    cure = _TRANSFER_CURE if aspect == "transfer" else CURES["cycle"]
    return Wording("ranks wait for each other", aspect, Reading("cycle"), cure)


def after_divergence(wording: Wording, divergence: Divergence) -> Wording:
    cause = out_of_step.cause(divergence)
    return wording._replace(
        heading=f"{words.ranks(divergence.culprits)} {_DEEDS[cause]}",
        reading=Reading(cause, loop=divergence.site),
        cure=out_of_step.cure(divergence),
        note=f"the cause came earlier: {out_of_step.what_happened(divergence)}",
    )


def text(situation: Situation, shown: list[Side], wording: Wording, *, has_majority: bool) -> Text:
    """``shown`` has the culprits' side first."""
    (heading, aspect, reading, cure, note), odd, other = wording, shown[0], shown[-1]
    facts = situation.ranks[odd.ranks[0]]
    location = line_of(facts, odd.op) or facts.report.activity.where
    peers, missed = line_of(situation.ranks[other.ranks[0]], other.op), None
    lines = related(location, loop=reading.loop, peers=peers)
    if reading.cause in _OMISSIONS and reading.odd is not None and peers is not None:
        missed = f"{words.ranks(other.ranks)} ran {words.place(peers)}, which "
        missed += f"{words.ranks(odd.ranks)} passed over"
        location, lines = peers, related(peers, instead=location)
    return Text(
        summary=words.sentence(
            f"{heading}: {_brief(situation, odd, aspect)}, {_brief(situation, other, aspect)}"
            + (", and so on" if len(shown) > 2 else "")
        ),
        why=words.sentences(
            words.listing(shown, say=lambda side: _describe(situation, side, aspect)),
            missed,
            f"{words.ranks(other.ranks, 'is', 'are')} still in the loop{words.at(reading.loop)}"
            if reading.cause == "left_loop"
            else None,
            note,
            None if has_majority or reading.cause == "two_threads" else _NO_MAJORITY,
        ),
        next=cure,
        location=location,
        cause=reading.cause,
        related=lines,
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
        next=_FORWARD_CURE if _is_ddp_forward(situation, side) else CURES["extra_operation"],
        location=line_of(situation.ranks[side.ranks[0]], side.op),
        cause="extra_operation",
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
    thread = ", from another thread" * op.background
    return f"{words.ranks(side.ranks)} called {call}{words.at(line)}{thread}"


def _on_group(situation: Situation, side: Side) -> str:
    snapshot = situation.snapshot
    group = situation.ranks[side.ranks[0]].groups.get(side.op.group)
    label = words.group_label(group, snapshot.world_size)
    if label == "world" or group is None:
        return ""
    word = "for" if side.op.name == "new_group" else "on"
    return f" {word} {label} of {words.ranks(snapshot.members(group))}"


def arguments(sides: list[Side], aspect: str) -> list[tuple[str, str]]:
    """Each side's ranks and what they passed, where that is what differs."""

    def passed(op: Op) -> str | None:
        return {
            "size": ", ".join(str(list(shape)) for shape in op.shapes),
            "dtype": op.dtype,
            "root": f"root {op.root}",
            "reduction": op.reduction,
            "step markers": f"{op.markers} step markers",
        }.get(aspect)

    return [
        (words.rank_set(side.ranks), f"{words.named(side.op)}, {what}")
        for side in sides[:4]
        if (what := passed(side.op))
    ]
