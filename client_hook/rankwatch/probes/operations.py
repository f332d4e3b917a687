"""Joins the Flight Recorder's entries and our own notes into evidence."""

from __future__ import annotations

import threading
import time
from collections.abc import Sequence

from rankwatch import recording
from rankwatch.calls import Call
from rankwatch.facts import facts
from rankwatch.probes import inference, recorder, replicas, stacks
from rankwatch.probes.groups import GroupLane
from rankwatch.protocol import Doing, Evidence, Frame, Op
from rankwatch.recording import Entry


def completions() -> object:
    """A value that changes when a pending operation may have finished."""
    return len(facts.unfinished), recorder.statuses() if _used_lanes() else None


def gather(stack: list[stacks.Line], doing: Doing, *, lost_peer: bool, final: bool) -> Evidence:
    """Raises ``recorder.DeviceBusyError``."""
    notes = {id(call): call for call in (*facts.unfinished.copy().values(), *tuple(facts.calls))}
    issued = facts.issued.copy()
    ops, recorded = _recorded_ops(list(notes.values()), issued, final=final)
    unrecorded = [lane for lane in _used_lanes() if lane.key not in recorded]
    issued.update({lane.key: lane.count for lane in unrecorded})
    ops += [
        _noted_op(call)
        for call in notes.values()
        if call.group.id not in recorded or (call.recorded_as is None and not call.on_device)
    ]
    ops.sort(key=lambda op: -op.age_s)
    own = [op for op in ops if not op.background]
    if not any(op.awaited for op in own):
        ops += inference.unseen_waits(unrecorded, stack, doing)
        ops += inference.lazy_waits(doing, final=final)
    if lost_peer and own and all(op.state == "done" for op in own):
        own[-1].state = "failed"  # the recorder retires a failed operation like any other
    return recording.summarise(ops, issued, lost_peer=lost_peer)


def _used_lanes() -> list[GroupLane]:
    """A dump before the recorder's first use would fix its size before the job can set it."""
    return [
        lane
        for lane in facts.lanes
        if isinstance(lane, GroupLane) and (lane.read() or lane.device_messages)
    ]


def _recorded_ops(
    notes: list[Call], issued: dict[str, int], *, final: bool
) -> tuple[list[Op], set[str]]:
    """The recorder's unfinished and latest operations, and the groups that it covers."""
    lanes = {lane.group.name: lane for lane in _used_lanes()}
    recorded: set[str] = set()

    def group_of(entry: Entry) -> tuple[str, Sequence[int]] | None:
        lane = lanes.get(recording.group_name(entry))
        # An older entry belongs to a destroyed group whose name has been given out again.
        if lane is None or entry["time_created_ns"] < lane.born_ns:
            return None
        recorded.add(lane.key)
        return lane.key, lane.members

    found: list[tuple[Entry, Op]] = []
    for dump in recorder.dumps(final=final) if lanes else ():
        read, counts = recording.read(dump, group_of, time.time_ns(), facts.issued.copy())
        found += read
        issued.update(counts)
    if recorded:
        facts.gaps.pop("recorder", None)
    elif any(lane.count > 1 for lane in lanes.values()):  # NCCL connects before it records
        facts.gaps["recorder"] = recorder.absence()

    by_id = {(c.group.id, c.recorded_as): c for c in notes if not c.on_device}
    by_number = {(c.channel, c.number): c for c in notes if c.on_device}
    helpers = {str(thread.ident) for thread in threading.enumerate() if _is_helper(thread)}
    for entry, op in found:
        lane = lanes[recording.group_name(entry)]
        op.background = str(entry.get("thread_id")) in helpers
        if op.on_device:
            call = by_number.get((op.group if op.peer is None else op.channel, op.number))
            op.site = _likely_site(op, notes)
        else:
            call = by_id.get((op.group, entry.get("op_id")))
            if not lane.transfers and not lane.group.on_device:
                op.index = entry.get("op_id")
        if call is not None:
            _annotate(op, call)
    return [op for _, op in found], recorded


def _is_helper(thread: threading.Thread) -> bool:
    return thread.ident != facts.training_thread and not isinstance(thread, threading._DummyThread)


def _likely_site(op: Op, notes: list[Call]) -> Frame | None:
    """A device's stack shows some later line. Our notes are short, and lack DDP's collectives."""
    for call in reversed(notes):
        alike = (call.group.id, call.name, call.peer) == (op.group, op.name, op.peer)
        if alike and call.shape is not None and [list(call.shape)] == op.shapes:
            return stacks.locate(call.site)
    return stacks.locate(replicas.forward_line(op.group)) if op.name == "all_reduce" else None


def _annotate(op: Op, call: Call) -> None:
    # gloo records a reduce_scatter as the all_reduce that it is made of.
    if call.name == op.name or (call.name, op.name) == ("reduce_scatter", "all_reduce"):
        op.name, op.root, op.reduction = call.name, call.root, call.reduction
        op.site = stacks.locate(call.site)
        op.awaited, op.background = call.awaited, call.background
        if call.state == "failed":
            op.state = "failed"


def _noted_op(call: Call) -> Op:
    op = call.describe()
    if op.state == "pending" and not call.awaited and call.handle is not None:
        work = None if call.on_device else call.handle()  # asking would query the device
        if work is None or (call.recorded_as is not None and work.is_completed()):
            op.state = "done"
    return op
