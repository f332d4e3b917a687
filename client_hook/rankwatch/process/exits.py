"""How the rank ends: its exception or exit code, and the line.

No signal handler is installed. A Python one cannot run while C code blocks, so a hung job would
no longer die of SIGTERM.
"""

from __future__ import annotations

import ast
import opcode
import os
import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

from rankwatch.facts import facts
from rankwatch.patching import Function, patch
from rankwatch.process import errors, stacks, syntax
from rankwatch.protocol import Ending, Error

_Exit = tuple[Ending, "Error | None", tuple[int, int]]
_exit: _Exit | None = None
_escaped: Error | None = None
thread_error: Error | None = None
_survived: tuple[int, tuple[int, int]] | None = None
#: The frame of the script's top level. Once it has ended, it shows whether it ran to its end.
_main_frame: FrameType | None = None
_seeks_main_frame = False


def install(before_hard_exit: Callable[[], None]) -> None:
    """Python shows exit codes to no ``atexit`` function, and runs none on ``os._exit``."""
    global _survived, _seeks_main_frame
    _survived, _seeks_main_frame = (id(getattr(sys, "last_value", None)), (-1, -1)), True

    def wrap_exit(original: Function) -> Function:
        def exit(*args: Any, **kwargs: Any) -> Any:
            _note_exit(args[0] if args else None)
            return original(*args, **kwargs)

        return exit

    def wrap_quitter(original: Function) -> Function:
        def __call__(*args: Any, **kwargs: Any) -> Any:  # noqa: N807
            _note_exit(args[1] if args[1:] else kwargs.get("code"))
            return original(*args, **kwargs)

        return __call__

    def wrap_hard_exit(original: Function) -> Function:
        def _exit(*args: Any, **kwargs: Any) -> Any:
            try:
                _note_exit(args[0] if args else kwargs.get("status"), is_hard=True)
                before_hard_exit()
            finally:
                original(*args, **kwargs)

        return _exit

    patch(threading, "excepthook", _wrap_thread_hook)
    patch(sys, "exit", wrap_exit)
    patch(os, "_exit", wrap_hard_exit)
    if "_sitebuiltins" in sys.modules:  # exit() and quit()
        patch(sys.modules["_sitebuiltins"].Quitter, "__call__", wrap_quitter)


def find_main_frame() -> None:
    """Under ``rankwatch run`` the hook can start before the script does."""
    global _main_frame, _seeks_main_frame
    if not _seeks_main_frame:
        return
    frame, found = stacks.frames().get(threading.main_thread().ident or 0), None
    script = getattr(sys.modules.get("__main__"), "__dict__", None)
    while frame is not None:
        if frame.f_globals is script and frame.f_code.co_name == "<module>":
            found = frame
        frame = frame.f_back
    if found is not None and _seeks_main_frame:
        _main_frame, _seeks_main_frame = found, False


def note_the_end() -> None:
    """Read how the script ended, and let go of its frame, which holds the job's globals."""
    global _exit, _main_frame, _seeks_main_frame
    frame, _main_frame, _seeks_main_frame = _main_frame, None, False
    if frame is None or hasattr(sys, "last_value") or hasattr(sys, "ps1"):
        return
    if opcode.opname[frame.f_code.co_code[frame.f_lasti]].startswith("RETURN_"):
        _exit = None  # any exit was caught, or ended only a thread
    elif _exit is None or _exit[2] != _progress():
        _exit = _raised_exit(frame), None, _progress()


def _raised_exit(frame: FrameType) -> Ending:
    """Python keeps no trace of ``raise SystemExit``, so its code is known only from the source."""
    line = stacks.line_of(frame, frame.f_lineno)
    parts = syntax.within(syntax.path_to(*line[:2])[-1:])
    written = next((x for x in parts if syntax.name_of(x) in ("SystemExit", "exit")), None)
    if written is None:
        return Ending(code_is_unknown=True)
    given = next(iter(getattr(written, "args", ())), ast.Constant(None))
    try:
        status = (
            frame.f_globals[given.id] if isinstance(given, ast.Name) else ast.literal_eval(given)
        )
    except (KeyError, ValueError):
        return Ending(site=stacks.locate(line), code_is_unknown=True)
    return Ending(_code(status), stacks.locate(line))


def _code(status: object) -> int:
    return 0 if status is None else int(status) % 256 if isinstance(status, int) else 1


def _wrap_thread_hook(original: Function) -> Function:
    def excepthook(failure: Any, /) -> Any:
        global thread_error
        try:
            thread_error = errors.describe(failure.exc_value, uncaught=True)
        except Exception as error:
            facts.failed("exits", error)
        return original(failure)

    return excepthook


def watch_multiprocessing_exit() -> None:
    """``multiprocessing`` catches its child's exception, but runs finalizers while it unwinds."""

    def note() -> None:
        global _escaped
        try:
            _escaped = errors.describe(sys.exc_info()[1], uncaught=True)
        except Exception as error:
            facts.failed("exits", error)

    util = sys.modules.get("multiprocessing.util")
    if util is not None and sys.modules["multiprocessing.process"].parent_process():
        util.Finalize(None, note, exitpriority=100)


def reset() -> None:
    global _exit, _escaped, thread_error
    _exit = _escaped = thread_error = None


def outcome_of(exception: BaseException | None) -> tuple[Ending, Error | None]:
    found = errors.describe(exception, uncaught=True)
    return Ending(code=1 if found else 0), found


def ending() -> Ending:
    if facts.outcome is not None:
        return facts.outcome[0]
    if _exit is not None and _exit[2] == _progress():
        return _exit[0]
    return Ending(code=1 if _uncaught() else 0)


def error(*, final: bool) -> Error | None:
    if facts.outcome is not None:
        return facts.outcome[1]
    at_exit = _exit[1] if final and _exit is not None and _exit[2] == _progress() else None
    return _uncaught() or at_exit or _escaped


def _progress() -> tuple[int, int]:
    """``SystemExit`` can be caught: an exit counts only if nothing was trained after it."""
    return facts.steps, facts.batches


def _note_exit(status: object, *, is_hard: bool = False) -> None:
    global _exit, _main_frame
    if is_hard:
        _main_frame = None  # the script is still running
    try:
        code, exception = _code(status), sys.exc_info()[1]
        handled = (
            errors.describe(exception) if code or isinstance(exception, KeyboardInterrupt) else None
        )
        site = stacks.locate(stacks.caller())
        if _exit is not None and _exit[2] == _progress() and _by_multiprocessing():
            site, handled = _exit[0].site, _exit[1]  # the child's own exit, passed on
        _exit = Ending(code, site), handled, _progress()
    except Exception as error:
        facts.failed("exits", error)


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
    return errors.describe(exception, uncaught=True) if _survived[1] == _progress() else None
