"""The Hugging Face Trainer, which counts its own steps, and ends a pass at ``max_steps``."""

from __future__ import annotations

from typing import Any

from rankwatch.facts import facts
from rankwatch.patching import Function, patch
from rankwatch.probes import loaders


def attach(module: Any) -> None:
    def wrap(original: Function) -> Function:
        def get_batch_samples(trainer: Any, /, *args: Any, **kwargs: Any) -> Any:
            try:
                facts.step_offset = trainer.state.global_step - facts.steps
                record = getattr(args[0], "_rankwatch_pass", None) if args else None
                if record is not None and record.start is None:
                    steps_left = trainer.state.max_steps - trainer.state.global_step
                    loaders.limit(
                        record.about, steps_left * trainer.args.gradient_accumulation_steps
                    )
            except Exception as error:
                facts.failed("transformers", error)
            return original(trainer, *args, **kwargs)

        return get_batch_samples

    if hasattr(module.Trainer, "get_batch_samples"):
        patch(module.Trainer, "get_batch_samples", wrap)
