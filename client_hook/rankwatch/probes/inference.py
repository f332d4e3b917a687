"""Infers, from a group's count and the stack, a wait that neither a note nor the recorder shows.

That is a collective from native code where there is no recorder, or while NCCL connects before it
is launched. It is also whatever a device may still have to do that no recorder follows, and any
operation of a lazy framework.
"""

from __future__ import annotations

import re
import time
from typing import Any

from rankwatch import calls, recording
from rankwatch.facts import Lane, facts
from rankwatch.probes import groups, stacks
from rankwatch.probes.groups import GroupLane
from rankwatch.probes.recorded import Recorded
from rankwatch.protocol import Doing, Group, Op

_FROM_DDP = (
    (r"_sync_(module|params|buffers)|_broadcast_coalesced|_pre_forward", "broadcast"),
    (r"_verify_param", "all_gather"),
)
#: What a training thread does when it may be waiting for its peers.
WAITING: tuple[Doing, ...] = ("backward", "communicating", "device")

_CALLS_COLLECTIVES = ("distributed_c10d.py", "_functional_collectives.py")
_COLLECTIVE = re.compile(r"all_|reduce|broadcast|barrier|gather|scatter")


class LazyLane(Lane):
    """Its calls return at once, and nothing tells when they finish. A later read blocks."""

    group: Group

    def __init__(self, group: Group, outlives: bool) -> None:
        super().__init__(group.id, group)
        #: The process cannot end before its last operation has, although it has said goodbye.
        self.outlives = outlives
        self.last: calls.Call | None = None
        self._sites: set[object] = set()

    @classmethod
    def of(cls, group: Group, *, outlives: bool = False) -> LazyLane:
        lane = facts.lane(group.id)
        if not isinstance(lane, cls):
            facts.add_lane(lane := cls(group, outlives))
        return lane

    def note(self, name: str, tensor: Any = None, markers: int | None = None) -> None:
        call = calls.Call(self.group, self.key, calls.issue(self.key), name)
        call.state, call.markers = "done", markers
        if tensor is not None:
            call.shape, call.dtype = tuple(tensor.shape), tensor.dtype
        ends_a_loop = (markers or 0) > 1 and markers != (self.last and self.last.markers)
        if ends_a_loop or (call.site not in self._sites and len(self._sites) < calls.MAX_SITES):
            self._sites.add(call.site)
            facts.firsts.append(call.describe())
            facts.hurry()
        facts.calls.append(call)
        self.count, self.last = call.number, call


def is_lazy() -> bool:
    return any(isinstance(lane, LazyLane) for lane in facts.lanes)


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
            return recording.common_name(function)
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
