"""Each ``DataLoader``'s length, position, epoch and exhaustion, also inside trainers' wrappers."""

from __future__ import annotations

import functools
import sys
import time
import weakref
from collections.abc import Callable
from typing import Any

from rankwatch import patching
from rankwatch.facts import facts
from rankwatch.passes import PassRecord, begin_pass
from rankwatch.patching import Function, patch
from rankwatch.probes import workers
from rankwatch.protocol import Pass

#: The pass of each wrapper that is fetching its first batch, by the id of the loader inside it.
_opening: dict[int, PassRecord] = {}


def attach(torch: Any) -> None:
    module = torch.utils.data.dataloader
    patching.hide_from_compiler(_Wrapped, _Supply)
    patch(module._BaseDataLoaderIter, "__next__", _wrap_next)
    patch(module.DataLoader, "__iter__", _wrap_iter)
    workers.attach(torch)
    for name, adapt in (
        ("torchdata.stateful_dataloader.stateful_dataloader", _adapt_torchdata),
        ("accelerate.data_loader", _adapt_accelerate),
        ("transformers.trainer", _adapt_transformers),
        ("lightning.pytorch.loops.training_epoch_loop", _adapt_lightning),
        ("pytorch_lightning.loops.training_epoch_loop", _adapt_lightning),
    ):
        patching.when_imported(name, functools.partial(_adapt, name, adapt))


def _adapt(name: str, adapt: Callable[[Any], None]) -> None:
    try:
        adapt(sys.modules[name])
    except Exception as error:
        facts.failed(name.partition(".")[0], error)


def _wrap_iter(original: Function) -> Function:
    def __iter__(loader: Any) -> Any:  # noqa: N807
        iterator = original(loader)
        try:
            if not patching.is_traced():
                _follow(loader, iterator)
        except Exception as error:
            facts.failed("loaders", error)
        return iterator

    return __iter__


def _wrap_next(original: Function) -> Function:
    def __next__(iterator: Any) -> Any:  # noqa: N807
        record = None if patching.is_traced() else getattr(iterator, "_rankwatch_pass", None)
        return original(iterator) if record is None else record.draw(original, iterator)

    return __next__


def _follow(loader: Any, iterator: Any) -> None:
    earlier = getattr(iterator, "_rankwatch_pass", None)
    if earlier is not None:
        earlier.abandoned = True  # persistent workers: the same iterator serves every epoch
    # A loader that was restored from a checkpoint starts part of the way through.
    restored = getattr(iterator, "_num_yielded", 0)
    outer = _opening.get(id(loader))
    if outer is not None:
        _limit(outer.about, (outer.about.length or 0) - restored)
        outer.source, outer.timed = weakref.ref(iterator), False
        iterator._rankwatch_pass = _Supply()
        return
    iterator._rankwatch_pass = PassRecord(_describe(loader, restored), iterator)


def _describe(loader: Any, skipped: int) -> Pass:
    about = begin_pass(loader, type(loader.dataset).__name__)
    about.batch_size, about.workers = loader.batch_size, int(loader.num_workers)
    # len() of a stream's loader changes its state and makes it warn later.
    if not isinstance(loader.dataset, sys.modules["torch"].utils.data.IterableDataset):
        about.size, length = _length(loader.dataset), _length(loader._index_sampler)
        about.length = None if length is None else max(0, length - skipped)
    return about


def _length(sized: Any) -> int | None:
    try:
        length = len(sized)
    except Exception:
        return None  # the job itself may never ask, so any failure here is ours to swallow
    return length if length < 2**48 else None  # endless samplers claim sys.maxsize


def _adapt_torchdata(module: Any) -> None:
    """Its loader never calls ``DataLoader.__iter__``, though its iterators are torch's."""
    patch(module.StatefulDataLoader, "__iter__", _wrap_iter)


def _adapt_accelerate(module: Any) -> None:
    """Count the batches that the loop gets.

    The loader inside runs a batch ahead, and when batches are dispatched only rank 0 draws from it.
    """
    for kind, dispatched in ((module.DataLoaderShard, False), (module.DataLoaderDispatcher, True)):
        patch(kind, "__iter__", functools.partial(_wrap_wrapper, dispatched=dispatched))


def _wrap_wrapper(original: Function, *, dispatched: bool) -> Function:
    def __iter__(wrapper: Any) -> Any:  # noqa: N807
        batches = original(wrapper)
        if patching.is_traced():
            return batches
        try:
            loader = wrapper.base_dataloader
            about = _describe(loader, wrapper.skip_batches)
            if dispatched and about.length is not None:
                # The other ranks' datasets are never read, so their lengths mean nothing.
                length = _length(wrapper) if wrapper.state.process_index == 0 else None
                about.length = length and max(0, length - wrapper.skip_batches)
            return _Wrapped(batches, about, id(loader))
        except Exception as error:
            facts.failed("loaders", error)
            return batches

    return __iter__


class _Wrapped:
    """Stands for a wrapper's generator, which opens the loader inside on the first draw."""

    def __init__(self, batches: Any, about: Pass, inner: int) -> None:
        self._batches, self._inner = batches, inner
        self._rankwatch_pass = PassRecord(about, self)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._batches, name)

    def __iter__(self) -> _Wrapped:
        return self

    def __next__(self) -> Any:
        if patching.is_traced():
            return next(self._batches)
        record = self._rankwatch_pass
        if record.start is not None:
            return record.draw(next, self._batches)
        _opening[self._inner] = record
        try:
            return record.draw(next, self._batches)
        finally:
            _opening.pop(self._inner, None)


class _Supply:
    """Times the loader inside a wrapper, whose own draws may include waiting for other ranks."""

    def draw(self, fetch: Function, iterator: object) -> Any:
        began = time.perf_counter()
        batch = fetch(iterator)
        facts.data_s += time.perf_counter() - began
        facts.milestones += 1  # batches that are skipped on resuming are progress too
        return batch


def _adapt_transformers(module: Any) -> None:
    """With ``max_steps`` the last pass ends before its loader does."""

    def wrap(original: Function) -> Function:
        def get_batch_samples(trainer: Any, *args: Any, **kwargs: Any) -> Any:
            try:
                record = getattr(args[0], "_rankwatch_pass", None) if args else None
                if record is not None and record.start is None:
                    steps_left = trainer.state.max_steps - trainer.state.global_step
                    _limit(record.about, steps_left * trainer.args.gradient_accumulation_steps)
            except Exception as error:
                facts.failed("transformers", error)
            return original(trainer, *args, **kwargs)

        return get_batch_samples

    if hasattr(module.Trainer, "get_batch_samples"):
        patch(module.Trainer, "get_batch_samples", wrap)


def _adapt_lightning(module: Any) -> None:
    def wrap(original: Function) -> Function:
        def on_run_start(loop: Any, fetcher: Any, *args: Any, **kwargs: Any) -> Any:
            result = original(loop, fetcher, *args, **kwargs)
            try:
                _apply_limits(loop, fetcher)
            except Exception as error:
                facts.failed("lightning", error)
            return result

        return on_run_start

    patch(module._TrainingEpochLoop, "on_run_start", wrap)


def _apply_limits(loop: Any, fetcher: Any) -> None:
    """``limit_train_batches`` and ``max_steps`` are the usual cures for unequal loaders."""
    trainer = loop.trainer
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
            _limit(record.about, left)


def _limit(about: Pass, batches: float) -> None:
    if about.length is not None:
        about.length = int(max(0, min(about.length, batches)))
