"""Whether a rank that has stopped advancing is busy or idle.

It is busy if its training thread uses real CPU or I/O, or a helper that this thread waits on does.
Which helpers those can be follows from the kind of wait, so a busy logger does not hide a stall.
A thread that waits for a device spins, so there the sign of work is a stack that changes.
"""

from __future__ import annotations

import os
import threading
import time

from rankwatch.facts import facts
from rankwatch.probes import devices, inference, stacks, usage, waits, workers
from rankwatch.probes.stacks import Line
from rankwatch.probes.usage import Usage
from rankwatch.protocol import Activity, Doing

BUSY_CPU_SHARE = 0.1
BUSY_BYTES_PER_S = 16_000
MIN_INTERVAL_S = 0.5
#: Progress is noticed up to a slot late, so a helper started just after it can look older.
STARTED_SLACK_S = 0.3


class ActivityProbe:
    def __init__(self) -> None:
        self._busy = False
        self._busy_at = 0.0
        self._measured_at: float | None = None
        self._used: dict[str, Usage] = {}
        self._wakeups = ""
        self._woke_at = 0.0
        self.spinning_at: list[Line] | None = None
        self._stirred_at = 0.0

    def glance(self) -> None:
        """A loop of short waits for the device is mostly seen waiting, so look at it often."""
        if stacks.training_stack() != self.spinning_at:
            self._stirred_at = time.monotonic()

    def look(self, stack: list[Line], moved_at: float, *, quiet: bool, queued: bool) -> Activity:
        """``queued`` says that the device has unfinished operations."""
        own = stacks.innermost_own(stack)
        activity = Activity(where=stacks.locate(own), shadowing=facts.shadowing)
        if not quiet:
            self._measured_at, self._busy, self._wakeups = None, False, ""
            self.spinning_at = None
            return activity
        now = time.monotonic()
        thread = next((t for t in threading.enumerate() if t.ident == facts.training_thread), None)
        native_id = (thread and thread.native_id) or os.getpid()
        activity.doing = waits.classify(stack, usage.kernel_wait(native_id))
        if activity.doing == "sleep" and self._keeps_waking(native_id, now):
            activity.doing = "polling"
        if self._measured_at is None or now - self._measured_at >= MIN_INTERVAL_S:
            helpers = _awaited_helpers(activity.doing, stack, moved_at - STARTED_SLACK_S)
            self._measure([usage.thread_path(native_id), *helpers], activity.doing, now)
        may_spin = queued or (activity.doing == "device" and devices.is_in_use())
        if self._spins(stack if may_spin and self._busy else None, now):
            activity.doing = "device" if activity.doing == "unknown" else activity.doing
            activity.busy, activity.idle_s = False, round(now - self._stirred_at, 2)
            return activity
        activity.busy = self._busy
        activity.idle_s = 0.0 if self._busy else round(now - max(moved_at, self._busy_at), 2)
        return activity

    def _spins(self, stack: list[Line] | None, now: float) -> bool:
        if stack != self.spinning_at:
            self.spinning_at, self._stirred_at = stack, now
        return stack is not None and now - self._stirred_at >= MIN_INTERVAL_S

    def _keeps_waking(self, native_id: int, now: float) -> bool:
        wakeups = usage.wakeups(native_id)
        if self._wakeups and wakeups != self._wakeups:
            self._woke_at = now
        self._wakeups = wakeups
        return now - self._woke_at < 6.0

    def _measure(self, paths: list[str], doing: Doing, now: float) -> None:
        used = {path: found for path in paths if (found := usage.read(path)) is not None}
        if not usage.AVAILABLE:
            used["process"] = Usage(time.process_time() - time.thread_time(), 0, 0.0)
        if doing in ("child", "pool"):
            used["ended children"] = Usage(usage.ended_children_cpu_s(), 0, 0.0)
        if self._measured_at is not None:
            cpu_s, io_bytes = 0.0, 0
            for path, after in used.items():
                is_new = after.started_at > self._measured_at
                before = self._used.get(path, Usage(0.0, 0, 0.0) if is_new else after)
                cpu_s += after.cpu_s - before.cpu_s
                io_bytes += after.io_bytes - before.io_bytes
            elapsed_s = now - self._measured_at
            self._busy = (
                cpu_s >= BUSY_CPU_SHARE * elapsed_s or io_bytes >= BUSY_BYTES_PER_S * elapsed_s
            )
            if self._busy:
                self._busy_at = now
        self._used, self._measured_at = used, now


def _awaited_helpers(doing: Doing, stack: list[Line], since: float) -> list[str]:
    """A helper started since the last progress is taken to be doing what the rank waits for."""

    def new(paths: list[str]) -> list[str]:
        return [path for path in paths if (used := usage.read(path)) and used.started_at >= since]

    if doing in ("communicating", "device") and inference.is_lazy():
        return [usage.process_path(os.getpid())]  # native threads compile and compute
    if doing == "communicating" and not any(lane.count for lane in facts.lanes):
        return _processes()  # at start-up, they may be ranks that this one has launched
    if doing == "loader":
        pids = workers.worker_pids()
        return _processes(pids) if pids else new(_threads() + _processes())
    if doing == "child":
        return new(_processes()) or _processes()
    if doing == "pool":
        return _threads() + _processes()
    if doing == "thread":
        return _threads() + new(_processes())
    if doing == "lock":
        return new(_threads())
    if doing in ("sleep", "polling") and waits.polls_a_helper(stack[-1]):
        return _threads() + (new(_processes()) or _processes())
    if doing in ("io", "polling"):
        return new(_threads() + _processes())
    return []


def _threads() -> list[str]:
    ours = threading.get_ident()
    return [
        usage.thread_path(thread.native_id)
        for thread in threading.enumerate()
        if thread.native_id and thread.ident != ours
    ]


def _processes(roots: list[int] | None = None) -> list[str]:
    pids = usage.with_descendants(usage.children(os.getpid()) if roots is None else roots)
    return [usage.process_path(pid) for pid in pids]
