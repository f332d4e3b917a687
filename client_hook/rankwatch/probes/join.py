"""Whether the loop runs under ``Join``, which makes uneven data harmless."""

from __future__ import annotations

import sys
from typing import Any

from rankwatch.facts import facts
from rankwatch.patching import Function, patch


def attach(torch: Any) -> None:
    if torch.distributed.is_available():
        join = sys.modules["torch.distributed.algorithms.join"].Join
        patch(join, "__exit__", _wrap_exit)
        patch(join, "__enter__", _wrap_enter)


def _wrap_enter(original: Function) -> Function:
    def __enter__(join: Any, /) -> Any:  # noqa: N807
        entered = original(join)
        facts.evened += bool(getattr(join, "_enable", True))
        return entered

    return __enter__


def _wrap_exit(original: Function) -> Function:
    def __exit__(join: Any, /, *exception: Any, **named: Any) -> Any:  # noqa: N807
        facts.shadowing = True
        try:
            return original(join, *exception, **named)
        finally:
            facts.shadowing = False
            facts.evened = max(0, facts.evened - bool(getattr(join, "_enable", True)))

    return __exit__
