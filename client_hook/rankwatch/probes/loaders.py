"""Each ``DataLoader``'s length, position, epoch and exhaustion."""

from __future__ import annotations

from typing import Any

from rankwatch.encoding import clip
from rankwatch.facts import facts
from rankwatch.passes import PassRecord, number_loader
from rankwatch.patching import Function, patch
from rankwatch.probes import stacks, workers
from rankwatch.protocol import Pass


def attach(torch: Any) -> None:
    module = torch.utils.data.dataloader
    stream = torch.utils.data.IterableDataset

    def wrap_iter(original: Function) -> Function:
        def __iter__(loader: Any) -> Any:  # noqa: N807
            iterator = original(loader)
            try:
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
        record = getattr(iterator, "_rankwatch_pass", None)
        return original(iterator) if record is None else record.draw(original, iterator)

    return __next__


def _follow(loader: Any, iterator: Any, stream: type) -> None:
    earlier = getattr(iterator, "_rankwatch_pass", None)
    if earlier is not None:
        earlier.abandoned = True  # persistent workers: the same iterator serves every epoch
    number, epoch = number_loader(loader)
    # len() of a stream's loader changes its state and makes it warn later.
    sized = not isinstance(loader.dataset, stream)
    about = Pass(
        number=0,
        loader=number,
        epoch=epoch,
        dataset=clip(type(loader.dataset).__name__),
        size=_length(loader.dataset) if sized else None,
        length=_length(loader._index_sampler) if sized else None,
        batch_size=loader.batch_size,
        workers=int(loader.num_workers),
        site=stacks.locate(stacks.caller()),
    )
    iterator._rankwatch_pass = PassRecord(about, iterator)


def _length(sized: Any) -> int | None:
    try:
        length = len(sized)
    except Exception:
        return None  # the job itself may never ask, so any failure here is ours to swallow
    return length if length < 2**48 else None  # endless samplers claim sys.maxsize
