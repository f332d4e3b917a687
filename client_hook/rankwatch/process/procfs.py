"""CPU time and I/O of threads and processes, from Linux's ``/proc``."""

from __future__ import annotations

from typing import NamedTuple

from rankwatch.originals import builtins, os, time

AVAILABLE = os.path.exists("/proc/self/stat")
MAX_DESCENDANTS = 256
_TICKS_PER_S = os.sysconf("SC_CLK_TCK") if AVAILABLE else 100


class Usage(NamedTuple):
    """What a thread or a process has used so far."""

    cpu_s: float
    io_bytes: int
    #: On the clock of ``time.monotonic()``.
    started_at: float
    page_faults: int = 0
    #: On a core, or queuing for one.
    is_running: bool = False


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
    cpu_s, started_at = ticks / _TICKS_PER_S, time.monotonic() - age_s
    faults = int(fields[7]) + int(fields[9])
    return Usage(cpu_s, sum(map(int, moved)), started_at, faults, fields[0] == "R")


def threads_named(prefix: str) -> list[str]:
    """The paths of this process's threads whose native name begins so."""
    paths = [thread_path(int(each)) for each in os.listdir("/proc/self/task")] if AVAILABLE else []
    return [path for path in paths if _text(f"{path}/comm").startswith(prefix)]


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
        with builtins.open(path, "rb") as file:
            return file.read().decode(errors="replace")
    except OSError:
        return ""
