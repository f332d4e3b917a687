"""Each ``DataLoader``'s length, position, epoch and exhaustion."""

from __future__ import annotations

from typing import Any

from rankwatch import patching
from rankwatch.facts import facts
from rankwatch.passes import PassRecord, begin_pass
from rankwatch.patching import Function, patch
from rankwatch.probes import workers


def attach(torch: Any) -> None:
    module = torch.utils.data.dataloader
    stream = torch.utils.data.IterableDataset

    def wrap_iter(original: Function) -> Function:
        def __iter__(loader: Any) -> Any:  # noqa: N807
            iterator = original(loader)
            try:
                if not patching.is_traced():
                    _follow(loader, iterator, stream)
            except Exception as error:
                facts.failed("loaders", error)
            return iterator

        return __iter__

    patch(module._BaseDataLoaderIter, "__next__", _wrap_next)
    patch(module.DataLoader, "__iter__", wrap_iter)
    workers.attach(torch)


def _wrap_next(original: Function) -> Function:
    def __next__(iterator: Any) -> Any:  # noqa: N807
        record = None if patching.is_traced() else getattr(iterator, "_rankwatch_pass", None)
        return original(iterator) if record is None else record.draw(original, iterator)

    return __next__


def _follow(loader: Any, iterator: Any, stream: type) -> None:
    earlier = getattr(iterator, "_rankwatch_pass", None)
    if earlier is not None:
        earlier.abandoned = True  # persistent workers: the same iterator serves every epoch
    about = begin_pass(loader, type(loader.dataset).__name__)
    about.batch_size, about.workers = loader.batch_size, int(loader.num_workers)
    # len() of a stream's loader changes its state and makes it warn later.
    if not isinstance(loader.dataset, stream):
        about.size, about.length = _length(loader.dataset), _length(loader._index_sampler)
    iterator._rankwatch_pass = PassRecord(about, iterator)


def _length(sized: Any) -> int | None:
    try:
        length = len(sized)
    except Exception:
        return None  # the job itself may never ask, so any failure here is ours to swallow
    return length if length < 2**48 else None  # endless samplers claim sys.maxsize
