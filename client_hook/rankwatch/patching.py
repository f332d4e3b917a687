"""Attaches to a framework when the job imports it, and stays out of its compiler's way."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import sys
import types
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from typing import Any

from rankwatch.facts import facts

Function = Callable[..., Any]

#: True only while ``torch.compile`` inlines a call, which it tries even for code that is hidden
#: from it. A counter touched then would add a guard, a recompile or a graph break.
is_traced: Callable[[], bool] = bool


def patch(owner: Any, name: str, make: Callable[[Function], Function]) -> None:
    """Replace an attribute with ``make(original)``. Raises if there is none to replace."""
    setattr(owner, name, wrapped(getattr(owner, name), make))


def observe(
    owner: Any, name: str, probe: str, note: Callable[[Any, tuple[Any, ...]], None]
) -> None:
    """After each call that returns, give ``note`` its result and its positional arguments."""

    def wrap(original: Function) -> Function:
        def observed(*args: Any, **kwargs: Any) -> Any:
            result = original(*args, **kwargs)
            try:
                if not is_traced():
                    note(result, args)
            except Exception as error:
                facts.failed(probe, error)
            return result

        return observed

    patch(owner, name, wrap)


def wrapped(original: Function, make: Callable[[Function], Function]) -> Function:
    wrapper = functools.wraps(original)(make(original))
    # The host's own frames below the wrapper must be compiled as they would be without it.
    _skip_compilation(wrapper.__code__, below=False)  # type: ignore[attr-defined]
    return wrapper


def recognise_compiler(torch: Any) -> None:
    global is_traced
    compiler, oldest = getattr(torch, "compiler", None), getattr(torch, "_utils", None)
    # The oldest warns in the versions that have the others.
    newer = getattr(compiler, "is_dynamo_compiling", getattr(compiler, "is_compiling", None))
    is_traced = newer or getattr(oldest, "is_compiling", bool)


def hide_from_compiler(*holders: Any) -> None:
    """Keep ``torch.compile`` from tracing these modules' and classes' functions, or their calls."""
    for holder in holders:
        for value in vars(holder).values():
            if isinstance(value, types.FunctionType) and value.__module__.startswith("rankwatch"):
                # Past any decorator, whose code the host's functions share.
                _skip_compilation(getattr(value, "__wrapped__", value).__code__, below=True)


def _skip_compilation(code: types.CodeType, *, below: bool) -> None:
    with contextlib.suppress(KeyError, AttributeError, TypeError):
        frames = sys.modules["torch"]._C._dynamo.eval_frame
        if hasattr(frames, "set_code_exec_strategy"):
            skip, default = frames._FrameAction.SKIP, frames._FrameAction.DEFAULT
            strategy = frames._FrameExecStrategy(skip, skip if below else default)
            frames.set_code_exec_strategy(code, strategy)
        else:
            frames.skip_code(code)


def when_imported(name: str, probe: str, attach: Callable[[Any], None]) -> None:
    """Give ``attach`` the module once it is imported. A failure shows as a gap, not in the job."""

    def guarded() -> None:
        try:
            attach(sys.modules[name])
        except Exception as error:
            facts.failed(probe, error)

    if sys.modules.get(name) is not None:
        guarded()
    else:
        sys.meta_path.insert(0, _ImportWatch(name, guarded))


class _ImportWatch:
    def __init__(self, name: str, attach: Callable[[], None]) -> None:
        self._name = name
        self._attach = attach
        self._searching = False

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        if name != self._name or self._searching:
            return None
        self._searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching = False
        if spec is not None and spec.loader is not None:
            with contextlib.suppress(AttributeError):
                spec.loader.exec_module = self._then_attach(spec.loader.exec_module)  # type: ignore[method-assign]
        return spec

    def _then_attach(self, execute: Function) -> Function:
        def exec_module(module: types.ModuleType) -> None:
            execute(module)
            if module.__name__ == self._name and self in sys.meta_path:
                sys.meta_path.remove(self)
                self._attach()

        return exec_module
