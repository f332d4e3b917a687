"""Keeps the hook out of an accelerator's way. Nothing here makes a call to CUDA.

Reading the recorder's entries queries CUDA events, which from another thread breaks the capture of
a graph. So a capture waits for a reading that is under way, and none begins until it has ended.
"""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Iterator
from typing import Any

from rankwatch.facts import facts
from rankwatch.patching import Function, patch

READING_S = 2.0

_reading = threading.Lock()
_captures = 0


def attach(torch: Any) -> None:
    patch(torch.cuda.CUDAGraph, "capture_begin", _wrap_begin)
    patch(torch.cuda.CUDAGraph, "capture_end", _wrap_end)


def reset() -> None:
    global _reading, _captures
    _reading, _captures = threading.Lock(), 0


def is_in_use() -> bool:
    cuda = sys.modules.get("torch.cuda")
    initialised = getattr(cuda, "is_initialized", bool)()  # reads a flag
    return bool(initialised) or any(lane.group and lane.group.on_device for lane in facts.lanes)


@contextlib.contextmanager
def may_query() -> Iterator[bool]:
    with _reading:
        yield not _captures


def _wrap_begin(original: Function) -> Function:
    def capture_begin(*args: Any, **kwargs: Any) -> Any:
        global _captures
        _captures += 1
        try:
            if _reading.acquire(timeout=READING_S):
                _reading.release()
            return original(*args, **kwargs)
        except BaseException:
            _captures -= 1
            raise

    return capture_begin


def _wrap_end(original: Function) -> Function:
    def capture_end(*args: Any, **kwargs: Any) -> Any:
        global _captures
        try:
            return original(*args, **kwargs)
        finally:
            _captures = max(0, _captures - 1)

    return capture_end
