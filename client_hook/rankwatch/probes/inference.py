"""Infers, from a group's count and the stack, a wait that neither a note nor the recorder shows.

That is every collective of DDP's where there is no recorder, and on NCCL a group's first one, which
connects to its peers before it is recorded. It is also any operation of a lazy framework.
"""

from __future__ import annotations

import re
import time
from typing import Any

from rankwatch import calls, recording
from rankwatch.facts import Lane, facts
from rankwatch.probes import stacks
from rankwatch.probes.groups import GroupLane
from rankwatch.protocol import Doing, Group, Op

_FROM_DDP = (
    (r"_sync_(module|params|buffers)|_broadcast_coalesced|_pre_forward", "broadcast"),
    (r"_verify_param", "all_gather"),
)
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


def unseen_waits(unrecorded: list[GroupLane], stack: list[stacks.Line], doing: Doing) -> list[Op]:
    latest = max(unrecorded, key=lambda lane: lane.moved_at, default=None)
    lanes = [lane for lane in facts.lanes if isinstance(lane, GroupLane) and not lane.background]
    if latest is None or doing not in ("backward", "communicating", "device"):
        return []
    name = "all_reduce" if doing == "backward" else _name_in(stack)
    is_last = all(lane.moved_at <= latest.moved_at for lane in lanes)
    blocks = not latest.group.on_device or latest.count == 1
    if name and is_last and blocks and latest.count > latest.noted:
        return [_last_op(latest, name, stack, awaited=True)]
    if "recorder" not in facts.gaps:
        return []
    queuing = [lane for lane in unrecorded if lane.group.on_device and lane.count]
    return [_last_op(lane, "a collective", stack, awaited=False) for lane in queuing]


def _name_in(stack: list[stacks.Line]) -> str | None:
    inner = [line for line in stack if not line[0].startswith(stacks.HOOK_FOLDER)]
    if not inner or stacks.is_own(inner[-1][0]):
        return None
    file, _, function = inner[-1]
    for pattern, name in _FROM_DDP:
        if re.search(pattern, function):
            return name
    in_c10d = file.endswith("distributed_c10d.py") and _COLLECTIVE.search(function)
    return recording.common_name(function) if in_c10d else None


def _last_op(lane: GroupLane, name: str, stack: list[stacks.Line], *, awaited: bool) -> Op:
    return Op(
        group=lane.key,
        channel=lane.key,
        number=lane.count,
        name=name,
        state="pending",
        age_s=round(time.monotonic() - lane.moved_at, 3),
        timeout_s=lane.group.timeout_s,
        site=stacks.locate(stacks.innermost_own(stack)),
        awaited=awaited,
        on_device=not awaited,
        queued=not awaited,
        inferred=True,
    )
