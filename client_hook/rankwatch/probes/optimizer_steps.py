"""Counts the job's steps, in each of which any number of its optimizers step once."""

from __future__ import annotations

import functools
import sys
from typing import Any

from rankwatch import callbacks, patching
from rankwatch.facts import facts
from rankwatch.originals import thread
from rankwatch.patching import Function
from rankwatch.probes import ddp


class _Optimizer:
    """What is remembered of one optimizer, for as long as it lives."""

    def __init__(self, optimizer: Any) -> None:
        self.alive = callbacks.forgetting(optimizer, _optimizers)
        #: The job's step in which it last stepped.
        self.last: int | None = None
        #: Its step has begun. ZeRO, and subclasses that call ``super().step()``, nest the calls.
        self.entered = False
        self.replica = ddp.Stepper()


_optimizers: dict[int, _Optimizer] = {}


class _Counter:
    """All that the wrapper of ``step`` refers to.

    cloudpickle copies an optimizer class of the script's together with that wrapper. The copy of
    this object is an empty tuple, with which the wrapper only calls the original.
    """

    def __init__(self) -> None:
        self.is_traced = patching.is_traced
        #: The last optimizer to step, and whether it was also the one before.
        self._latest: _Optimizer | None = None
        self._repeats = False

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, ()

    def enter(self, optimizer: Any) -> None:
        try:
            known = _optimizers.get(id(optimizer))
            if known is None:
                known = _optimizers[id(optimizer)] = _Optimizer(optimizer)
            known.entered = True
        except Exception as error:
            facts.failed("optimizer_steps", error)

    def leave(self, optimizer: Any) -> None:
        """A new step begins when an optimizer steps that has already stepped in this one."""
        try:
            known = _optimizers.get(id(optimizer))
            if known is None or not known.entered:
                return
            if known.last == facts.steps or (known.last is None and self._is_a_successor()):
                facts.steps += 1
            else:
                facts.milestones += 1
            known.last, known.entered = facts.steps, False
            self._latest, self._repeats = known, known is self._latest
            facts.training_thread = thread.get_ident()
            known.replica.stepped(optimizer)
        except Exception as error:
            facts.failed("optimizer_steps", error)

    def _is_a_successor(self) -> bool:
        """A new optimizer takes over from one that has gone or was looping, and joins any other."""
        latest = self._latest
        return latest is None or not facts.steps or self._repeats or latest.alive() is None


class _Hook(functools.partial):  # type: ignore[type-arg]
    """One of torch's global step hooks, which cloudpickle copies too. Its copy does nothing."""

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial, (sys.audit, "optimizer step")


def attach(torch: Any) -> None:
    """``torch.compile`` inlines the global hooks, so they serve only when ``watch()`` came late."""
    module, counter = sys.modules["torch.optim.optimizer"], _Counter()
    add_hooks = module.Optimizer.profile_hook_step
    module.Optimizer.profile_hook_step = staticmethod(
        lambda step: patching.wrapped(add_hooks(step), functools.partial(_wrap_step, counter))
    )
    if _is_in_use(module.Optimizer):
        module.register_optimizer_step_pre_hook(_Hook(_unless_traced, counter.enter))
        module.register_optimizer_step_post_hook(_Hook(_unless_traced, counter.leave))


def _is_in_use(kind: Any) -> bool:
    return hasattr(kind.step, "hooked") or any(map(_is_in_use, kind.__subclasses__()))


def _unless_traced(note: Function, optimizer: Any, *_: object) -> None:
    if not patching.is_traced():
        note(optimizer)


def _wrap_step(counter: _Counter, original: Function) -> Function:
    def step(*args: Any, **kwargs: Any) -> Any:
        if counter == () or counter.is_traced() or not args:  # type: ignore[comparison-overlap]
            return original(*args, **kwargs)
        counter.enter(args[0])
        loss = original(*args, **kwargs)
        counter.leave(args[0])
        return loss

    return step
