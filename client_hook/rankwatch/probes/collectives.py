"""Notes the calls that Python code makes on a process group.

The Flight Recorder sees every collective, DDP's among them. These wrappers add what it lacks:
gloo's sends and receives, the calling line and thread, the root and the reduction. They sit on
``ProcessGroup`` itself, since wrapping ``dist.*`` misses early imports and breaks ``P2POp``.
"""

from __future__ import annotations

import contextlib
import weakref
from typing import Any

from rankwatch import calls
from rankwatch.calls import MAX_SITES, MAX_UNFINISHED, Call
from rankwatch.facts import Lane, facts
from rankwatch.patching import Function, patch
from rankwatch.probes.groups import GroupLane, lane_of
from rankwatch.protocol import message_channel, pair_lane

#: Method: the name that users know, and which argument shows what this rank contributes.
_COLLECTIVES = {
    "allreduce": ("all_reduce", 0),
    "broadcast": ("broadcast", 0),
    "reduce": ("reduce", 0),
    "allgather": ("all_gather", 1),
    "_allgather_base": ("all_gather", 1),
    "all_gather_single": ("all_gather", 1),
    "gather": ("gather", 1),
    "scatter": ("scatter", 0),
    "reduce_scatter": ("reduce_scatter", 0),
    "_reduce_scatter_base": ("reduce_scatter", 1),
    "reduce_scatter_single": ("reduce_scatter", 1),
    "alltoall": ("all_to_all", 1),
    "alltoall_base": ("all_to_all", 1),
    "all_to_all_single": ("all_to_all", 1),
    "barrier": ("barrier", None),
}
_ROOTED = {"broadcast", "reduce", "gather", "scatter"}
_REDUCING = {"all_reduce", "reduce", "reduce_scatter"}
_EXCHANGING = {"all_reduce", "broadcast", "all_gather", "reduce_scatter"}

_sites: set[object] = set()


def attach(torch: Any) -> None:
    if not torch.distributed.is_available():
        return
    c10d = torch._C._distributed_c10d
    patch(c10d.Work, "wait", _wrap_wait)
    for method, (name, argument) in _COLLECTIVES.items():
        if hasattr(c10d.ProcessGroup, method):
            patch(c10d.ProcessGroup, method, _collective_wrapper(name, argument))
    for method in ("send", "recv", "recv_anysource"):
        patch(c10d.ProcessGroup, method, _transfer_wrapper(method))
    patch(c10d.ProcessGroup, "monitored_barrier", _wrap_monitored_barrier)


def _collective_wrapper(name: str, argument: int | None) -> Function:
    def wrap(original: Function) -> Function:
        def collective(process_group: Any, *args: Any, **kwargs: Any) -> Any:
            work = original(process_group, *args, **kwargs)
            try:
                _note_collective(process_group, name, argument, args, work)
            except Exception as error:
                facts.failed("collectives", error)
            return work

        return collective

    return wrap


def _transfer_wrapper(method: str) -> Function:
    def wrap(original: Function) -> Function:
        def transfer(process_group: Any, *args: Any, **kwargs: Any) -> Any:
            lane = lane_of(process_group)
            if lane is None:
                return original(process_group, *args, **kwargs)
            before = _begin_transfer(lane, process_group)
            work = None
            try:
                work = original(process_group, *args, **kwargs)
                return work
            finally:
                _end_transfer(lane, process_group, before, method, args, work)

        return transfer

    return wrap


def _wrap_wait(original: Function) -> Function:
    def wait(work: Any, *args: Any, **kwargs: Any) -> Any:
        call = facts.unfinished.get(id(work))
        if call is None:
            return original(work, *args, **kwargs)
        call.awaited = True
        try:
            result = original(work, *args, **kwargs)
            call.state = "done"
            return result
        except BaseException:
            call.state = "failed"
            raise
        finally:
            call.awaited = False
            facts.unfinished.pop(id(work), None)
            facts.milestones += not call.background

    return wait


def _wrap_monitored_barrier(original: Function) -> Function:
    def monitored_barrier(process_group: Any, *args: Any, **kwargs: Any) -> Any:
        lane, call = lane_of(process_group), None
        try:
            if lane is not None:
                channel = f"{lane.key}/monitored"
                call = Call(lane.group, channel, calls.issue(channel), "monitored_barrier")
                if args and hasattr(args[0], "total_seconds"):
                    call.timeout_s = args[0].total_seconds()
        except Exception as error:
            facts.failed("collectives", error)
        with calls.blocking(call):
            return original(process_group, *args, **kwargs)

    return monitored_barrier


def _note_collective(
    process_group: Any, name: str, argument: int | None, args: tuple[Any, ...], work: Any
) -> None:
    lane = lane_of(process_group)
    if lane is None:
        return
    if not lane.counted:
        lane.count += 1
    call = Call(lane.group, lane.key, lane.read(), name)
    call.recorded_as = lane.count + lane.transfers
    call.on_device = lane.group.on_device
    # A coalesced call, or one on the group's other backend, does not move the count.
    is_counted, lane.noted = call.number > lane.noted, call.number
    lane.background = call.background
    if argument is not None and argument < len(args):
        elements = _note_tensor(call, args[argument])
        if name in _EXCHANGING:
            facts.exchanged += elements
        root = getattr(args[-1], "rootRank", None) if name in _ROOTED else None
        if root is not None and 0 <= root < len(lane.members):
            call.root = lane.members[root]
    signature = lane.key, name, call.site, call.dtype
    if is_counted and signature not in _sites and len(_sites) < MAX_SITES and not lane.transferring:
        _sites.add(signature)
        if name in _REDUCING:  # slow to read, so only on a line's first call
            call.reduction = _reduction(args[-1]) if args else None
        facts.firsts.append(call.describe())
        facts.hurry()
    _keep(call, work)


def _reduction(options: Any) -> str | None:
    reduction = getattr(getattr(options, "reduceOp", None), "op", None)
    return getattr(reduction, "name", None)


def _note_tensor(call: Call, tensor: Any) -> int:
    while isinstance(tensor, (list, tuple)) and tensor:
        tensor = tensor[0]
    if not hasattr(tensor, "shape"):
        return 0
    shape = tensor.shape
    call.shape, call.dtype = shape, tensor.dtype
    call.on_device = call.group.on_device and not tensor.is_cpu
    return int(shape.numel())


def _begin_transfer(lane: GroupLane, process_group: Any) -> int | None:
    try:
        lane.read()
    except Exception as error:
        facts.failed("collectives", error)
    lane.transferring += 1
    with contextlib.suppress(Exception):
        return process_group._get_sequence_number_for_group() if lane.counted else None
    return None


def _end_transfer(
    lane: GroupLane,
    process_group: Any,
    before: int | None,
    method: str,
    args: tuple[Any, ...],
    work: Any,
) -> None:
    try:
        if before is not None and process_group._get_sequence_number_for_group() != before:
            lane.transfers += 1
        if len(args) >= 2 and facts.placement is not None:
            _note_transfer(lane, facts.placement[0], method, args, work)
    except Exception as error:
        facts.failed("collectives", error)
    finally:
        lane.transferring -= 1


def _note_transfer(
    lane: GroupLane, rank: int, method: str, args: tuple[Any, ...], work: Any
) -> None:
    name = "send" if method == "send" else "recv"
    anyone = method == "recv_anysource"
    if not anyone and not 0 <= args[1] < len(lane.members):
        return
    peer = None if anyone else lane.members[args[1]]
    call = Call(lane.group, "", 0, name)
    _note_tensor(call, args[0])
    tagged = (anyone or len(args) > 2) and not call.on_device  # NCCL ignores tags
    call.peer, call.tag = peer, int(args[-1]) if tagged else 0
    other = "any" if peer is None else peer
    source, target = (rank, other) if name == "send" else (other, rank)
    call.channel = message_channel(lane.key, source, target, call.tag)
    call.number = calls.issue(call.channel)
    lane.device_messages += call.on_device
    if peer is not None:
        key = pair_lane(rank, peer)
        pair = facts.lane(key)
        if pair is None:
            facts.add_lane(pair := Lane(key))
        pair.count += 1
        pair.background = call.background
    if work is None:
        call.state = "failed"
    _keep(call, work)


def _keep(call: Call, work: Any) -> None:
    facts.calls.append(call)
    unfinished = facts.unfinished
    if work is not None and len(unfinished) < MAX_UNFINISHED:
        key = id(work)
        call.handle = weakref.ref(work, lambda _: unfinished.pop(key, None))
        unfinished[key] = call
    elif call.state == "pending":
        call.state = "done"
