"""Ray Train, which runs the job's function on a thread, and kills its workers however it ends."""

from __future__ import annotations

from typing import Any

from rankwatch import api, startup
from rankwatch.patching import Function, observe, patch


def attach(module: Any) -> None:
    if hasattr(module, "ThreadRunner"):
        # The controller kills a worker only after a poll, which asks these.
        observe(module.ThreadRunner, "get_error", "ray_train", _note_error)
        observe(module.ThreadRunner, "is_running", "ray_train", _note_end)
    else:
        # The part of ``report()`` in which all ranks meet. The upload after it is each one's own.
        patch(module.TrainContext, "_sync_checkpoint_dir_name_across_ranks", _wrap_meeting)


def _note_error(error: Any, _: tuple[Any, ...]) -> None:
    if error is not None:
        startup.end(getattr(error, "_base_exc", error))


def _note_end(is_running: bool, args: tuple[Any, ...]) -> None:
    if not is_running and args[0]._thread is not None and args[0].get_error() is None:
        startup.end(None)


def _wrap_meeting(original: Function) -> Function:
    def meet(*args: Any, **kwargs: Any) -> Any:
        with api.collective("ray.train.report"):
            return original(*args, **kwargs)

    return meet
