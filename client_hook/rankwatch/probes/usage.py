"""CPU time and I/O of threads and processes, from Linux's ``/proc``."""

from __future__ import annotations

import os
import time
from typing import NamedTuple

AVAILABLE = os.path.exists("/proc/self/stat")
MAX_DESCENDANTS = 256
_TICKS_PER_S = os.sysconf("SC_CLK_TCK") if AVAILABLE else 100


class Usage(NamedTuple):
    cpu_s: float
    io_bytes: int
    #: On the clock of ``time.monotonic()``.
    started_at: float


def thread_path(native_id: int) -> str:
    return f"/proc/self/task/{native_id}"


def process_path(pid: int) -> str:
    return f"/proc/{pid}"


def read(path: str) -> Usage | None:
    """A process's figures include its children that have ended; a thread's are its own."""
    fields = _text(f"{path}/stat").rpartition(")")[2].split()
    if len(fields) < 20:
        return None
    ticks = sum(map(int, fields[11:13] if "/task/" in path else fields[11:15]))
    moved = [line.split()[1] for line in _text(f"{path}/io").splitlines()[:2]]
    age_s = time.clock_gettime(time.CLOCK_BOOTTIME) - int(fields[19]) / _TICKS_PER_S
    return Usage(ticks / _TICKS_PER_S, sum(map(int, moved)), time.monotonic() - age_s)


def ended_children_cpu_s() -> float:
    times = os.times()
    return times.children_user + times.children_system


def kernel_wait(native_id: int) -> str:
    """The kernel function that a thread sleeps in, where the system shows it."""
    return _text(f"{thread_path(native_id)}/wchan")


def wakeups(native_id: int) -> str:
    return _text(f"{thread_path(native_id)}/schedstat").rpartition(" ")[2]


def children(pid: int) -> list[int]:
    try:
        threads = os.listdir(f"/proc/{pid}/task")
    except OSError:
        return []
    return [
        int(child)
        for thread in threads
        for child in _text(f"/proc/{pid}/task/{thread}/children").split()
    ]


def with_descendants(pids: list[int]) -> list[int]:
    found = list(pids)
    for pid in found:
        if len(found) < MAX_DESCENDANTS:
            found += children(pid)
    return found


def _text(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return file.read().decode(errors="replace")
    except OSError:
        return ""
