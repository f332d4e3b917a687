"""How the rank ends: its exception or exit code, and the line.

No signal handler is installed. A Python one cannot run while C code blocks, so a hung job would
no longer die of SIGTERM.
"""

from __future__ import annotations

import contextlib
import linecache
import os
import re
import sys
import threading
from collections.abc import Callable
from types import TracebackType
from typing import Any

from rankwatch.facts import facts
from rankwatch.patching import Function, patch
from rankwatch.process import stacks
from rankwatch.process.stacks import Line
from rankwatch.protocol import Ending, Error, Frame
from rankwatch.transport.encoding import clip

_LOST_PEER = re.compile(
    r"gloo/transport|Connection (closed|reset) by peer|Timed out waiting|NCCL communicator was "
    r"aborted|remote process exited|Watchdog caught|failed to pass monitoredBarrier|"
    r"timed out in monitoredBarrier|connectFullMesh|wait timeout after|"
    r"Horovod has been shut down",
)
_COMMUNICATION_ERRORS = ("DistNetworkError", "DistStoreError")
_CONTROL_FLOW = (StopIteration, GeneratorExit, SystemExit, StopAsyncIteration)

_Exit = tuple[Ending, "Error | None", tuple[int, int]]
_exit: _Exit | None = None
_escaped: Error | None = None
thread_error: Error | None = None
_survived: tuple[int, tuple[int, int]] | None = None


def install(before_hard_exit: Callable[[], None]) -> None:
    """Python shows exit codes to no ``atexit`` function, and runs none on ``os._exit``."""
    global _survived
    _survived = id(getattr(sys, "last_value", None)), (-1, -1)

    def wrap_exit(original: Function) -> Function:
        def exit(*args: Any) -> Any:
            _note_exit(args[0] if args else None)
            return original(*args)

        return exit

    def wrap_hard_exit(original: Function) -> Function:
        def _exit(*args: Any, **kwargs: Any) -> Any:
            try:
                _note_exit(args[0] if args else kwargs.get("status"))
                before_hard_exit()
            finally:
                original(*args, **kwargs)

        return _exit

    patch(threading, "excepthook", _wrap_thread_hook)
    patch(sys, "exit", wrap_exit)
    patch(os, "_exit", wrap_hard_exit)


def _wrap_thread_hook(original: Function) -> Function:
    def excepthook(failure: Any) -> Any:
        global thread_error
        with contextlib.suppress(Exception):
            thread_error = _describe(failure.exc_value, uncaught=True)
        return original(failure)

    return excepthook


def watch_multiprocessing_exit() -> None:
    """``multiprocessing`` catches its child's exception, but runs finalizers while it unwinds."""

    def note() -> None:
        global _escaped
        with contextlib.suppress(Exception):
            _escaped = _describe(sys.exc_info()[1], uncaught=True)

    util = sys.modules.get("multiprocessing.util")
    if util is not None and sys.modules["multiprocessing.process"].parent_process():
        util.Finalize(None, note, exitpriority=100)


def reset() -> None:
    global _exit, _escaped, thread_error
    _exit = _escaped = thread_error = None


def outcome_of(exception: BaseException | None) -> tuple[Ending, Error | None]:
    found = _describe(exception, uncaught=True)
    return Ending(code=1 if found else 0), found


def ending() -> Ending:
    if facts.outcome is not None:
        return facts.outcome[0]
    if _exit is not None and _exit[2] == _progress():
        return _exit[0]
    return Ending(code=1 if _uncaught() else 0)


def error(*, stuck: bool, final: bool) -> Error | None:
    if facts.outcome is not None:
        return facts.outcome[1]
    at_exit = _exit[1] if final and _exit is not None and _exit[2] == _progress() else None
    return _uncaught() or at_exit or _escaped or (_being_handled() if stuck and not final else None)


def _progress() -> tuple[int, int]:
    """``SystemExit`` can be caught: an exit counts only if nothing was trained after it."""
    return facts.steps, facts.batches


def _note_exit(status: object) -> None:
    global _exit
    with contextlib.suppress(Exception):
        code = 0 if status is None else int(status) % 256 if isinstance(status, int) else 1
        exception = sys.exc_info()[1]
        handled = _describe(exception) if code or isinstance(exception, KeyboardInterrupt) else None
        site = stacks.locate(stacks.caller())
        if _exit is not None and _exit[2] == _progress() and _by_multiprocessing():
            site, handled = _exit[0].site, _exit[1]  # the child's own exit, passed on
        _exit = Ending(code, site), handled, _progress()


def _by_multiprocessing() -> bool:
    return f"{os.sep}multiprocessing{os.sep}" in sys._getframe(3).f_code.co_filename


def _uncaught() -> Error | None:
    """In a notebook the process outlives its exceptions; one that training went past is over."""
    global _survived
    exception = getattr(sys, "last_value", None)
    if exception is None:
        return None
    if _survived is None or _survived[0] != id(exception):
        _survived = id(exception), _progress()
    return _describe(exception, uncaught=True) if _survived[1] == _progress() else None


def _being_handled() -> Error | None:
    current: Any = getattr(sys, "_current_exceptions", dict)  # from Python 3.10
    handled = stacks.without_collector(lambda: current().get(facts.training_thread))
    exception = handled[1] if isinstance(handled, tuple) else handled
    found = _describe(exception)
    if found is not None and exception is not None and exception.__traceback__ is not None:
        handler = exception.__traceback__.tb_frame
        found.fatal = _will_propagate(handler.f_code.co_filename, handler.f_lineno or 0)
    return found


def _will_propagate(file: str, number: int) -> bool:
    """Whether the handling frame is in ``finally``, leaving a ``with``, or about to re-raise."""
    lines = linecache.getlines(file)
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


def _block_ends_in_raise(lines: list[str], header: int) -> bool:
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


def _describe(exception: BaseException | None, *, uncaught: bool = False) -> Error | None:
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
    except Exception:
        return ""


def _raised_at(exception: BaseException) -> Frame | None:
    lines: list[Line] = []
    entry: TracebackType | None = exception.__traceback__
    while entry is not None:
        code = entry.tb_frame.f_code
        lines.append((code.co_filename, entry.tb_lineno or 0, code.co_name))
        entry = entry.tb_next
    return stacks.locate(stacks.innermost_own(lines))
