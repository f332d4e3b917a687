"""Lightning, which counts its own steps, and whose limits end a pass before its loader does."""

from __future__ import annotations

from typing import Any

from rankwatch.facts import facts
from rankwatch.patching import observe
from rankwatch.probes import loaders


def attach(module: Any) -> None:
    loop = module._TrainingEpochLoop
    observe(loop, "on_run_start", "lightning", lambda _, args: _apply_limits(*args[:2]))


def _apply_limits(loop: Any, fetcher: Any) -> None:
    """``limit_train_batches`` and ``max_steps`` are the usual cures for unequal loaders."""
    trainer = loop.trainer
    facts.step_offset = trainer.global_step - facts.steps
    left = trainer.num_training_batches - loop.batch_progress.current.ready
    if trainer.max_steps >= 0:
        steps_left = trainer.max_steps - trainer.global_step
        left = min(left, steps_left * trainer.accumulate_grad_batches)
    iterators = getattr(getattr(fetcher.iterator, "_iterator", None), "iterators", ())
    for iterator in iterators:
        record = getattr(iterator, "_rankwatch_pass", None)
        if record is not None and record.about.length is not None:
            # Among combined loaders, one that ends early is cycled or left out.
            record.about.bounded = len(iterators) > 1 and record.about.length < left
            loaders.limit(record.about, left)
