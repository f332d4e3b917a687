"""Infers, from a group's count and the stack, a wait that neither a note nor the recorder shows.

That is a collective from native code where there is no recorder, or while NCCL connects before it
is launched. It is also whatever a device may still have to do that no recorder follows, and any
operation of a lazy framework.
"""

from __future__ import annotations

import re

from rankwatch.facts import facts
from rankwatch.flight_recorder import parse
from rankwatch.originals import time
from rankwatch.probes import groups
from rankwatch.probes.groups import GroupLane
from rankwatch.process import stacks
from rankwatch.process.wait_kinds import WAITING
from rankwatch.protocol import Doing, Op
from rankwatch.reporting.recorded_ops import Recorded
from rankwatch.state.lazy_lanes import LazyLane

_FROM_DDP = (
    (r"_sync_(module|params|buffers)|_broadcast_coalesced|_pre_forward", "broadcast"),
    (r"_verify_param", "all_gather"),
)

_CALLS_COLLECTIVES = ("distributed_c10d.py", "_functional_collectives.py")
_COLLECTIVE = re.compile(r"all_|reduce|broadcast|barrier|gather|scatter")


def lazy_waits(doing: Doing, *, final: bool) -> list[Op]:
    ops = []
    for lane in facts.lanes:
        if isinstance(lane, LazyLane) and lane.last is not None:
            op = lane.last.describe()
            op.state, op.inferred = "pending", True
            if lane.outlives if final else doing in ("communicating", "device"):
                ops.append(op)
    return ops


def unseen_waits(
    seen: Recorded, unrecorded: list[GroupLane], stack: list[stacks.Line], doing: Doing
) -> list[Op]:
    if doing not in WAITING:
        return []
    name = "all_reduce" if doing == "backward" else _name_in(stack)
    if seen.unlaunched and not any(op.state == "pending" for op in seen.ops):
        lane = max(seen.unlaunched, key=lambda each: each.moved_at)
        op = _last_op(lane, name or "a collective", stack)
        op.channel += f"/{lane.device_backend.name}" if lane.device_backend else ""
        op.on_device = op.connecting = True
        return [op]
    latest = max(unrecorded, key=lambda lane: lane.moved_at, default=None)
    if name and latest is not None and _blocks_in_last(latest):
        op = _last_op(latest, name, stack)
        op.awaited, op.connecting = True, latest.group.on_device
        return [op]
    ops = _unfollowed(seen, unrecorded, stack)
    for op in ops:
        op.state, op.on_device, op.queued, op.inferred = "pending", True, True, True
    return ops


def _blocks_in_last(lane: GroupLane) -> bool:
    """On a device, only a group's first collective holds the CPU."""
    is_last = all(x.moved_at <= lane.moved_at for x in groups.lanes() if not x.background)
    return is_last and lane.count > lane.noted and (not lane.group.on_device or lane.count == 1)


def _unfollowed(seen: Recorded, unrecorded: list[GroupLane], stack: list[stacks.Line]) -> list[Op]:
    """The last operation on each of the device's channels that no recorder follows."""
    ops, followed = [], {op.channel for op in seen.ops}
    for lane in groups.lanes():
        if not lane.group.on_device or lane.background or lane.is_destroyed():
            continue
        if lane in unrecorded and lane.count > lane.captured:
            ops.append(_last_collective(lane, stack))
        if lane in unrecorded or lane.key in seen.blind_to_batches:
            messages = lane.device_messages.copy().values()
            ops += [call.describe() for call in messages if call.channel not in followed]
        if lane.replay is not None and lane.replay[1] == lane.count:
            ops.append(lane.replay[0].describe())
    return ops


def _last_collective(lane: GroupLane, stack: list[stacks.Line]) -> Op:
    for call in reversed(tuple(facts.calls)):
        if (call.channel, call.number) == (lane.key, lane.count):
            return call.describe()
    return _last_op(lane, "a collective", stack)


def _name_in(stack: list[stacks.Line]) -> str | None:
    """Of the collective that the library frames below the job's own line have called."""
    for file, _, function in reversed(stack):
        if stacks.is_own(file):
            break
        for pattern, name in _FROM_DDP:
            if re.search(pattern, function):
                return name
        if file.endswith(_CALLS_COLLECTIVES) and _COLLECTIVE.search(function):
            return parse.common_name(function)
    return None


def _last_op(lane: GroupLane, name: str, stack: list[stacks.Line]) -> Op:
    return Op(
        group=lane.key,
        channel=lane.key,
        number=lane.count,
        name=name,
        state="pending",
        age_s=round(time.monotonic() - lane.moved_at, 3),
        timeout_s=lane.group.timeout_s,
        site=stacks.locate(stacks.innermost_own(stack)),
        inferred=True,
    )
