"""Describes the job's exceptions: which one of a chain matters, and where it was raised."""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from types import TracebackType
from typing import Any

from rankwatch import interrupts
from rankwatch.facts import facts
from rankwatch.originals import time
from rankwatch.process import sources, stacks
from rankwatch.process.collector import without_collecting
from rankwatch.process.stacks import Line
from rankwatch.protocol import Error, Frame
from rankwatch.transport.encoding import clip

LASTING_S = 0.45

_LOST_PEER = re.compile(
    r"gloo/transport|Connection (closed|reset) by peer|Timed out waiting|NCCL communicator was "
    r"aborted|remote process exited|Watchdog caught|failed to pass monitoredBarrier|"
    r"timed out in monitoredBarrier|connectFullMesh|wait timeout after|"
    r"Horovod has been shut down",
)
_COMMUNICATION_ERRORS = ("DistNetworkError", "DistStoreError")
_CONTROL_FLOW = (StopIteration, GeneratorExit, SystemExit, StopAsyncIteration)


class Handling:
    """Follows the exception that the training thread is handling.

    Healthy code handles thousands in passing, so one counts only once it has lasted.
    """

    def __init__(self) -> None:
        self._seen: object = None
        self._since = 0.0

    def glance(self) -> BaseException | None:
        current: Any = getattr(sys, "_current_exceptions", dict)  # from Python 3.10
        handled = without_collecting(current).get(facts.training_thread)
        exception: BaseException | None = handled[1] if isinstance(handled, tuple) else handled
        seen = exception is not None and (id(exception), id(exception.__traceback__))
        if seen != self._seen:
            self._seen, self._since = seen, time.monotonic()
        return exception

    def lasting(self) -> Error | None:
        exception = self.glance()
        found = describe(exception) if time.monotonic() - self._since > LASTING_S else None
        if found is not None and exception is not None and exception.__traceback__ is not None:
            handler = exception.__traceback__.tb_frame
            found.fatal = _will_propagate(handler.f_code.co_filename, handler.f_lineno or 0)
        return found


def _will_propagate(file: str, number: int) -> bool:
    """Whether the handling frame is in ``finally``, leaving a ``with``, or about to re-raise."""
    lines = sources.lines(file)
    if not 0 < number <= len(lines):
        return False
    depth = _indent(lines[number - 1])
    for index in range(number - 2, -1, -1):
        text = lines[index].strip()
        if not text or text.startswith("#") or _indent(lines[index]) >= depth:
            continue
        depth = _indent(lines[index])
        if text.startswith("finally"):
            return True
        if text.startswith("except"):
            return _block_ends_in_raise(lines, index)
        if text.startswith(("def ", "async def ")):
            break
    return lines[number - 1].lstrip().startswith("with ")


def _block_ends_in_raise(lines: Sequence[str], header: int) -> bool:
    body = []
    for line in lines[header + 1 :]:
        if line.strip() and _indent(line) <= _indent(lines[header]):
            break
        if line.strip():
            body.append(line)
    ends = ("raise", "sys.exit(")
    return any(_indent(x) == _indent(body[0]) and x.lstrip().startswith(ends) for x in body)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def describe(exception: BaseException | None, *, uncaught: bool = False) -> Error | None:
    """The failure that matters in a chain: an interrupt, or what came before a lost peer."""
    chain: list[BaseException] = []
    chain += [exception] if uncaught and isinstance(exception, StopIteration) else []
    while exception is not None and len(chain) < 20:
        if not isinstance(exception, _CONTROL_FLOW):
            chain.append(exception)
        exception = exception.__cause__ or exception.__context__
    if not chain:
        return None
    for each in chain:
        if isinstance(each, KeyboardInterrupt):
            return Error("KeyboardInterrupt", cause="interrupt", site=_raised_at(each))
    own = [each for each in chain if not _is_lost_peer(each)]
    lost_peer = _is_lost_peer(chain[-1])
    chosen = chain[-1] if lost_peer else own[0]
    return Error(
        type=clip(type(chosen).__name__),
        message=clip(_message(chosen), 1000),
        cause="peer" if lost_peer else "own",
        site=_raised_at(chosen),
    )


def _is_lost_peer(exception: BaseException) -> bool:
    if type(exception).__name__ in _COMMUNICATION_ERRORS:
        return "address already in use" not in _message(exception).lower()
    return isinstance(exception, RuntimeError) and bool(_LOST_PEER.search(_message(exception)))


def _message(exception: BaseException) -> str:
    try:
        return str(exception).strip()
    except Exception as error:
        interrupts.pass_on(error)
        return ""


def _raised_at(exception: BaseException) -> Frame | None:
    lines: list[Line] = []
    entry: TracebackType | None = exception.__traceback__
    while entry is not None:
        lines.append(stacks.line_of(entry.tb_frame, entry.tb_lineno))
        entry = entry.tb_next
    return stacks.locate(stacks.innermost_own(lines))
