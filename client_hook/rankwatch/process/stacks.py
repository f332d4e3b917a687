"""Where each thread is, and which of its lines are the user's own."""

from __future__ import annotations

import functools
import gc
import linecache
import os
import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any, TypeVar

from rankwatch.facts import facts
from rankwatch.protocol import Frame, Stack
from rankwatch.transport.encoding import clip

#: File, line and function. Frames themselves are never kept: they hold the job's tensors.
Line = tuple[str, int, str]

T = TypeVar("T")

MAX_DEPTH = 40
MAX_THREADS = 16

HOOK_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
_library_folders = [HOOK_FOLDER, os.path.dirname(os.__file__) + os.sep]
_LIBRARY_PARTS = ("site-packages", "dist-packages", "torchinductor_")
_COMPREHENSIONS = ("<genexpr>", "<listcomp>", "<dictcomp>", "<setcomp>")
_RUNS_BACKWARD = ("_engine_run_backward", "backward", "grad")
_NativeThread = threading._DummyThread
_own_files: dict[str, bool] = {}


def attach(torch: Any) -> None:
    """A torch that was built from source lies outside ``site-packages``."""
    _library_folders.append(os.path.dirname(torch.__file__) + os.sep)


def is_own(file: str) -> bool:
    own = _own_files.get(file)
    if own is None:
        script = getattr(sys.modules.get("__main__"), "__file__", None)
        generated = file.startswith("<") and file not in ("<string>", "<stdin>")
        installed = file.startswith(tuple(_library_folders)) or any(
            part in file for part in _LIBRARY_PARTS
        )
        own = file == script or not (generated or installed)
        if len(_own_files) < 10_000:
            _own_files[file] = own
    return own


def caller() -> Line | None:
    """The innermost line of the user's own code on this thread."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        code = frame.f_code
        if is_own(code.co_filename):
            return code.co_filename, frame.f_lineno or 0, code.co_name
        frame = frame.f_back
    return None


def innermost_own(lines: list[Line]) -> Line | None:
    """A comprehension's frame gives way to the function that it is written in."""
    own = [line for line in lines if is_own(line[0])]
    while len(own) > 1 and own[-1][2] in _COMPREHENSIONS and own[-1][:2] == own[-2][:2]:
        own.pop()
    return own[-1] if own else None


def locate(line: Line | None) -> Frame | None:
    return None if line is None else describe(line)


@functools.lru_cache(maxsize=256)
def describe(line: Line) -> Frame:
    """The frame is shared: never change it."""
    file, number, function = line
    own = is_own(file)
    return Frame(clip(file), number, clip(function), clip(source(line), 160) if own else "", own)


def source(line: Line) -> str:
    return linecache.getline(line[0], line[1]).strip()


def without_collector(look: Callable[[], T]) -> T:
    """On Python 3.11 a collection inside ``sys._current_frames()`` deadlocks the process."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        return look()
    finally:
        if was_enabled:
            gc.enable()


def thread_lines() -> dict[int, list[Line]]:
    """Each thread's lines, outermost first."""
    return without_collector(
        lambda: {ident: _walk(frame) for ident, frame in sys._current_frames().items()}
    )


def lines_of(thread: int) -> list[Line]:
    return without_collector(lambda: _walk(sys._current_frames().get(thread)))


def training_stack() -> list[Line]:
    return _with_autograd(lines_of(facts.training_thread))


def is_in_backward(lines: list[Line]) -> bool:
    return any(function in _RUNS_BACKWARD and "autograd" in file for file, _, function in lines)


def _with_autograd(lines: list[Line]) -> list[Line]:
    """A device's backward pass runs on a native thread, whose Python frames continue the stack."""
    if not lines or not is_in_backward(lines[-2:]):
        return lines
    known = {each.ident for each in threading.enumerate() if type(each) is not _NativeThread}
    known.add(threading.get_ident())
    native = [found for ident, found in thread_lines().items() if ident not in known]
    return lines + max(native, key=len, default=[])


def all_stacks() -> list[Stack]:
    """The training thread first, then those that run the user's code, then the rest."""
    threads = thread_lines()
    threads.pop(threading.get_ident(), None)
    names = {thread.ident: clip(thread.name, 80) for thread in threading.enumerate()}
    training = _with_autograd(threads.pop(facts.training_thread, []))
    others = sorted(threads.items(), key=lambda item: innermost_own(item[1]) is None)
    return [
        Stack(names.get(facts.training_thread, "training"), frames_of(training), "training"),
        *(
            Stack(names.get(ident, "native thread"), frames_of(lines))
            for ident, lines in others[:MAX_THREADS]
        ),
    ]


def frames_of(lines: list[Line]) -> list[Frame]:
    """A deep stack loses library frames first, from the outside in."""
    lines = [line for line in lines if not line[0].startswith(HOOK_FOLDER)]
    surplus = len(lines) - MAX_DEPTH
    if surplus > 0:
        library = [index for index, line in enumerate(lines[:-8]) if not is_own(line[0])]
        dropped = set(library[:surplus])
        lines = [line for index, line in enumerate(lines) if index not in dropped][-MAX_DEPTH:]
    return [describe(line) for line in lines]


def _walk(frame: FrameType | None) -> list[Line]:
    lines: list[Line] = []
    while frame is not None and len(lines) < 500:
        lines.append((frame.f_code.co_filename, frame.f_lineno or 0, frame.f_code.co_name))
        frame = frame.f_back
    return lines[::-1]
