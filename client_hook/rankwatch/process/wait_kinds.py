"""Names what a thread that makes no progress is doing, from its stack and the kernel's view."""

from __future__ import annotations

import os
import re

from rankwatch.process import sources, stacks
from rankwatch.process.stacks import Line
from rankwatch.protocol import Doing

#: What a training thread does when it may be waiting for its peers.
WAITING: tuple[Doing, ...] = ("backward", "communicating", "device")

#: The first pattern that matches "file:function" of any library frame below the user's own.
_BY_LIBRARY: tuple[tuple[str, Doing], ...] = (
    (r"/(pdb|bdb|code)\.py:|/(ipdb|pudb|debugpy|pydevd\w*)/.*:.*(wait|interaction)", "debugger"),
    (r"/distributed_c10d\.py:destroy_process_group|/threading\.py:_shutdown", "closing"),
    (r"/torch/cuda/\w+\.py:synchronize", "device"),
    (r"/distributed_c10d\.py:|/rendezvous\.py:|/_functional_collectives\.py:", "communicating"),
    (r"<rankwatch/(probes/(collectives|groups)|adapters/horovod)\.py", "communicating"),
    (r"/concurrent/futures/|/multiprocessing/(pool|queues|connection|managers)\.py:", "pool"),
    (r"/subprocess\.py:|/multiprocessing/(process|popen_\w+)\.py:", "child"),
    (r"/threading\.py:join", "thread"),
    (r"/(threading|queue|synchronize)\.py:|/filelock/", "lock"),
    (r"/(socket|ssl|selectors)\.py:|/http/client\.py:", "io"),
    (r"/torch/autograd/.*:(backward|_engine_run_backward|grad)$", "backward"),
    (r"/torch/nn/parallel/distributed\.py:|/torch/distributed/", "communicating"),
)
_BY_SOURCE: tuple[tuple[str, Doing], ...] = (
    (r"\bsleep\(", "sleep"),
    (r"\b(flock|lockf|acquire)\(|^with .*(?i:lock|mutex)", "lock"),
    (r"\binput\(|stdin\.read", "input"),
    (r"\bos\.(system|wait\w*)\(", "child"),
    (r"\.(item|cpu|tolist|synchronize)\(", "device"),
)
_BY_KERNEL: tuple[tuple[str, Doing], ...] = (
    (r"nanosleep", "sleep"),
    (r"lock|futex", "lock"),
    (r"do_wait", "child"),
    (r"pipe|fifo|partner|sk_|tcp|sock|unix_|poll|select|nfs|rpc|folio|io_sched", "io"),
)
_IN_LOADER = re.compile(
    r"/torch/utils/data/dataloader\.py$|^<rankwatch/(probes/loaders|state/loader_passes)\.py"
)
_ASKS_IF_DONE = re.compile(r"\.(poll|is_alive|ready|done|running)\(|\.(exitcode|returncode)\b")


_FRAMEWORK_WAITS: list[tuple[str, Doing]] = []


def recognise(pattern: str) -> None:
    """An adapter names the places, as "file:function", in which its framework waits for peers."""
    _FRAMEWORK_WAITS.append((pattern, "communicating"))


def classify(stack: list[Line], kernel_wait: str) -> Doing:
    if not stack:
        return "unknown"
    own = stacks.innermost_own(stack)
    below = stack if own is None else stack[len(stack) - stack[::-1].index(own) :]
    places = [f"{file.replace(os.sep, '/')}:{function}" for file, _, function in below]
    doing = _first_match((*_BY_LIBRARY, *_FRAMEWORK_WAITS), places)
    if doing not in ("debugger", "communicating") and any(_IN_LOADER.search(x[0]) for x in stack):
        return "loader"
    return (
        doing
        or _first_match(_BY_SOURCE, [stacks.source(stack[-1])])
        or _first_match(_BY_KERNEL, [kernel_wait])
        or "unknown"
    )


def polls_a_helper(line: Line) -> bool:
    """Whether the lines around a sleep ask if a process or a thread has finished."""
    nearby = sources.lines(line[0])[max(0, line[1] - 6) : line[1] + 3]
    return bool(_ASKS_IF_DONE.search("".join(nearby)))


def _first_match(patterns: tuple[tuple[str, Doing], ...], texts: list[str]) -> Doing | None:
    for pattern, doing in patterns:
        if any(re.search(pattern, text) for text in texts):
            return doing
    return None
