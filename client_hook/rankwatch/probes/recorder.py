"""Dumps torch's Flight Recorder, which costs the hook nothing until it is read."""

from __future__ import annotations

import os
import re
import sys
import time
from typing import Any

from rankwatch import recording
from rankwatch.facts import facts
from rankwatch.probes import devices

Dump = dict[str, Any]

ENTRIES = 2000
TIMING_WINDOW_S = 10.0
TIMING_STEPS = 12

_SIZE_VARIABLES = ("TORCH_FR_BUFFER_SIZE", "TORCH_NCCL_TRACE_BUFFER_SIZE")
_HOST, _DEVICE = "_dump_fr_trace", "_dump_nccl_trace"
#: Before the first, a dump could deadlock on the GIL. From the second, it is known to be on.
_USABLE_SINCE, _ON_SINCE = (2, 4), (2, 13)

_dumpers: dict[str, Any] = {}
_device_statuses: object = None
_timed: tuple[float, float | None] = (0.0, None)


class DeviceBusyError(Exception):
    """The device is working through its queue, or a graph is being captured. Ask again later."""


def attach(torch: Any) -> None:
    """Its size is read once, when it is first used."""
    version = tuple(map(int, re.findall(r"\d+", torch.__version__)[:2]))
    if not torch.distributed.is_available() or version < _USABLE_SINCE:
        return
    c10d = torch._C._distributed_c10d
    _dumpers.update({name: getattr(c10d, name) for name in (_HOST, _DEVICE) if hasattr(c10d, name)})
    chosen = any(name in os.environ for name in _SIZE_VARIABLES)
    if _dumpers and version < _ON_SINCE and not chosen and not torch.distributed.is_initialized():
        os.environ[_size_variable()] = str(ENTRIES)


def dumps(*, final: bool) -> list[Dump]:
    """One for each backend. Each holds the GIL for some 40 ms."""
    global _device_statuses
    found = [_dump(_HOST, with_entries=True)] if _HOST in _dumpers else []
    if _DEVICE in _dumpers:
        # A device that still finishes operations may be in a capture that native code began.
        before, _device_statuses = _device_statuses, _dump(_DEVICE).get("pg_status")
        with devices.may_query() as allowed:
            if not allowed or not (final or not _device_statuses or before == _device_statuses):
                raise DeviceBusyError
            found.append(_dump(_DEVICE, with_entries=True))
        if version := found[-1].get("comm_lib_version") or found[-1].get("nccl_version"):
            facts.versions["nccl"] = str(version)
    return found


def statuses() -> list[Any]:
    """Changes whenever an operation finishes. Cheap, but too racy to say which are pending."""
    return [_dump(name).get("pg_status") for name in _dumpers]


def communication_share(step_s: float) -> float | None:
    """Only where the user has turned timing on, since it takes a dump of a healthy job."""
    global _timed
    if not any(lane.count and lane.group and lane.group.on_device for lane in facts.lanes):
        return None
    if os.environ.get("TORCH_NCCL_ENABLE_TIMING", "").lower() not in ("1", "y", "yes", "t", "true"):
        facts.gaps["timing"] = (
            "The Flight Recorder's timing is off, so a slow GPU is not seen, and one that hangs "
            "may look like the network. Set TORCH_NCCL_ENABLE_TIMING=1."
        )
    elif _DEVICE in _dumpers and time.monotonic() - _timed[0] > TIMING_WINDOW_S:
        with devices.may_query() as allowed:
            entries = _dump(_DEVICE, with_entries=True).get("entries", []) if allowed else []
        window_s = max(TIMING_WINDOW_S, TIMING_STEPS * step_s)
        _timed = time.monotonic(), recording.communication_share(entries, window_s)
    return _timed[1]


def absence() -> str:
    """What to tell the user when a group's operations are not recorded."""
    on_device = any(lane.group and lane.group.on_device for lane in facts.lanes)
    missing = (
        "it is not known which operations the GPU has finished"
        if on_device
        else "collectives that C++ issues, such as DDP's, are only inferred from counts"
    )
    if (_DEVICE if on_device else _HOST) in _dumpers:
        cure = f"Set {_size_variable()}={ENTRIES}, or call watch() before init_process_group"
        return f"torch's Flight Recorder is off, so {missing}. {cure}."
    version = getattr(sys.modules.get("torch"), "__version__", "")
    return f"torch {version} has no Flight Recorder for this backend, so {missing}. Upgrade torch."


def _size_variable() -> str:
    return _SIZE_VARIABLES[0 if _HOST in _dumpers else 1]


def _dump(name: str, *, with_entries: bool = False) -> Dump:
    import pickle  # torch has imported it, and a job without torch is spared it

    # Never with stack frames: the first such dump imports hundreds of modules.
    dump: Dump = pickle.loads(_dumpers[name](with_entries, False, False))
    return dump
