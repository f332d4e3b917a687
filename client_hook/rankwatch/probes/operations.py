"""Joins the Flight Recorder's entries and our own notes into evidence."""

from __future__ import annotations

import threading
import time

from rankwatch import recording
from rankwatch.calls import Call
from rankwatch.encoding import encode
from rankwatch.facts import facts
from rankwatch.probes import recorder, stacks
from rankwatch.probes.groups import GroupLane
from rankwatch.protocol import Evidence, Op
from rankwatch.recording import Entry

RECENT = 32
MAX_PENDING = 16
MAX_BYTES = 9000


def completions() -> object:
    """A value that changes when a pending operation may have finished."""
    return len(facts.unfinished), recorder.statuses() if _used_lanes() else None


def gather(*, lost_peer: bool) -> Evidence:
    notes = {id(call): call for call in (*facts.unfinished.copy().values(), *tuple(facts.calls))}
    evidence = Evidence(issued=facts.issued.copy())
    ops, recorded = _recorded_ops(list(notes.values()), evidence.issued)
    for lane in _used_lanes():
        if lane.key not in recorded:
            evidence.issued[lane.key] = lane.count
    ops += [
        _noted_op(call)
        for call in notes.values()
        if call.recorded_as is None or call.group.id not in recorded
    ]
    ops.sort(key=lambda op: -op.age_s)
    own = [op for op in ops if not op.background]
    if lost_peer and own and all(op.state == "done" for op in own):
        own[-1].state = "failed"  # the recorder retires a failed operation like any other

    oldest: dict[str, Op] = {}
    for op in ops:
        if op.state == "pending" or (op.state == "failed" and lost_peer):
            first = oldest.setdefault(op.channel, op)
            first.awaited = first.awaited or op.awaited
    evidence.pending = sorted(oldest.values(), key=lambda op: not op.awaited)[:MAX_PENDING]
    evidence.pending.sort(key=lambda op: -op.age_s)
    evidence.recent = ops[-RECENT:]
    while evidence.recent and len(encode(evidence)) > MAX_BYTES:
        del evidence.recent[:4]
    return evidence


def _used_lanes() -> list[GroupLane]:
    """A dump before the recorder's first use would fix its size before the job can set it."""
    return [lane for lane in facts.lanes if isinstance(lane, GroupLane) and lane.read()]


def _recorded_ops(notes: list[Call], issued: dict[str, int]) -> tuple[list[Op], set[str]]:
    """The recorder's unfinished and latest operations, and the groups that it covers."""
    lanes = {lane.group.name: lane for lane in _used_lanes()}
    if not lanes:
        return [], set()
    entries: list[tuple[Entry, GroupLane]] = []
    for entry in recorder.entries():
        lane = lanes.get(recording.group_name(entry))
        # An older entry belongs to a destroyed group whose name has been given out again.
        if lane is not None and entry["time_created_ns"] >= lane.born_ns:
            entries.append((entry, lane))
            issued[recording.channel_of(entry, lane.key)] = entry["collective_seq_id"]
    if entries:
        facts.gaps.pop("recorder", None)
    else:
        facts.gaps["recorder"] = (
            "torch's Flight Recorder is off or absent, so collectives issued from C++, such as "
            "DDP's, are not seen. Set TORCH_FR_BUFFER_SIZE=2000."
        )

    by_id = {(call.group.id, call.recorded_as): call for call in notes}
    helpers = {str(thread.ident) for thread in threading.enumerate() if _is_helper(thread)}
    now_ns, ops = time.time_ns(), []
    for index, (entry, lane) in enumerate(entries):
        if index >= len(entries) - RECENT or recording.is_pending(entry):
            op = recording.read_entry(entry, lane.key, now_ns)
            op.background = str(entry.get("thread_id")) in helpers
            if not op.on_device and not lane.transfers:
                op.index = entry.get("op_id")
            call = by_id.get((lane.key, entry.get("op_id")))
            if call is not None:
                _annotate(op, call)
            ops.append(op)
    return ops, {lane.key for _, lane in entries}


def _is_helper(thread: threading.Thread) -> bool:
    return thread.ident != facts.training_thread and not isinstance(thread, threading._DummyThread)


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
        work = call.handle()
        if work is None or (call.recorded_as is not None and work.is_completed()):
            op.state = "done"
    return op
