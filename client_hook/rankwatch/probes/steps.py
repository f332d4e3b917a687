"""Optimizer steps, through torch's global hook."""

from __future__ import annotations

import sys
import threading
import weakref
from typing import Any

from rankwatch.facts import facts
from rankwatch.probes import replicas


class _Count:
    """One optimizer's steps. ZeRO and subclasses that call ``super().step()`` nest the hooks."""

    def __init__(self, optimizer: Any) -> None:
        key = id(optimizer)
        self.alive = weakref.ref(optimizer, lambda _, forget=_counts.pop: forget(key, None))  # type: ignore[misc]
        self.steps = facts.steps
        self.entered = False
        self.replica = replicas.Stepper()


_counts: dict[int, _Count] = {}


def attach(torch: Any) -> None:
    module = sys.modules["torch.optim.optimizer"]
    module.register_optimizer_step_pre_hook(_before_step)
    module.register_optimizer_step_post_hook(_after_step)


def _before_step(optimizer: Any, args: Any, kwargs: Any) -> None:
    try:
        count = _counts.get(id(optimizer))
        if count is None:
            count = _counts[id(optimizer)] = _Count(optimizer)
        count.entered = True
    except Exception as error:
        facts.failed("steps", error)


def _after_step(optimizer: Any, args: Any, kwargs: Any) -> None:
    """The job's step is that of its busiest optimizer, so that a GAN's two count once."""
    try:
        count = _counts.get(id(optimizer))
        if count is not None and count.entered:
            count.entered = False
            count.steps += 1
            if count.steps > facts.steps:
                facts.steps = count.steps
            else:
                facts.milestones += 1
            facts.training_thread = threading.get_ident()
            count.replica.stepped(optimizer)
    except Exception as error:
        facts.failed("steps", error)
