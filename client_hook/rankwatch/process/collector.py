"""Time lost to Python's garbage collector."""

from __future__ import annotations

import gc
from time import perf_counter
from typing import Any

from rankwatch.facts import facts

_began = 0.0


def install() -> None:
    gc.callbacks.append(_on_collection)


def _on_collection(phase: str, info: dict[str, Any]) -> None:
    global _began
    if phase == "start":
        _began = perf_counter()
    elif _began:
        facts.gc_s += perf_counter() - _began
