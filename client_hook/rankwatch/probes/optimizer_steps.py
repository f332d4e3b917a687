"""Optimizer steps."""

from __future__ import annotations

import sys
import weakref
from threading import get_ident
from typing import Any

from rankwatch import patching
from rankwatch.facts import facts
from rankwatch.patching import Function
from rankwatch.probes import ddp


class _Count:
    """One optimizer's steps. ZeRO and subclasses that call ``super().step()`` nest the calls."""

    def __init__(self) -> None:
        self.alive: object = None
        self.steps = facts.steps
        self.entered = False
        self.replica = ddp.Stepper()


_counts: dict[int, _Count] = {}


def attach(torch: Any) -> None:
    """``torch.compile`` inlines the global hooks, so they serve only when ``watch()`` came late."""
    module = sys.modules["torch.optim.optimizer"]
    add_hooks = module.Optimizer.profile_hook_step
    module.Optimizer.profile_hook_step = staticmethod(
        lambda step: patching.wrapped(add_hooks(step), _wrap_step)
    )
    if _is_in_use(module.Optimizer):
        module.register_optimizer_step_pre_hook(_before_step)
        module.register_optimizer_step_post_hook(_after_step)


def _is_in_use(kind: Any) -> bool:
    return hasattr(kind.step, "hooked") or any(map(_is_in_use, kind.__subclasses__()))


def _wrap_step(original: Function) -> Function:
    def step(optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        if patching.is_traced():
            return original(optimizer, *args, **kwargs)
        count = _counts.get(id(optimizer)) or _begin_count(optimizer)
        count.entered = True
        loss = original(optimizer, *args, **kwargs)
        _count_step(count, optimizer)
        return loss

    return step


def _before_step(optimizer: Any, *_: object) -> None:
    if not patching.is_traced():
        (_counts.get(id(optimizer)) or _begin_count(optimizer)).entered = True


def _after_step(optimizer: Any, *_: object) -> None:
    if not patching.is_traced() and id(optimizer) in _counts:
        _count_step(_counts[id(optimizer)], optimizer)


def _begin_count(optimizer: Any) -> _Count:
    count, key = _Count(), id(optimizer)
    try:
        count.alive = weakref.ref(optimizer, lambda _, forget=_counts.pop: forget(key, None))  # type: ignore[misc]
        _counts[key] = count
    except Exception as error:
        facts.failed("steps", error)
    return count


def _count_step(count: _Count, optimizer: Any) -> None:
    """The job's step is that of its busiest optimizer, so that a GAN's two count once."""
    if not count.entered:
        return
    try:
        count.entered = False
        count.steps += 1
        if count.steps > facts.steps:
            facts.steps = count.steps
        else:
            facts.milestones += 1
        facts.training_thread = get_ident()
        count.replica.stepped(optimizer)
    except Exception as error:
        facts.failed("steps", error)
