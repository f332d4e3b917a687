"""The same facts as the probes give, stated by hand, for any framework."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Iterable, Iterator, Sized
from typing import Generic, TypeVar

from rankwatch import calls, patching
from rankwatch.encoding import clip
from rankwatch.facts import Lane, facts
from rankwatch.passes import PassRecord, begin_pass
from rankwatch.protocol import Group, Pass

T = TypeVar("T")

REMEDY = "shard the data evenly, or stop all ranks at a count that they have agreed on"

#: No members stands for every rank of the run.
_EVERYONE = Group(id="manual", name="world", members=[], remedy=REMEDY)


def step() -> None:
    """Count one optimizer step. Steps of torch's optimizers are counted without this."""
    if not patching.is_traced():
        facts.steps += 1


def track(iterable: Iterable[T], name: str | None = None, length: int | None = None) -> Iterable[T]:
    """Follow any source of batches as a loader. A ``DataLoader`` is followed without this."""
    if length is None and isinstance(iterable, Sized):
        with contextlib.suppress(TypeError, NotImplementedError):
            length = len(iterable)
    return _Tracked(iterable, name, length)


@contextlib.contextmanager
def collective(name: str) -> Iterator[None]:
    """Mark a blocking operation that every rank must enter, in the same order."""
    lane = facts.lane(_EVERYONE.id)
    if lane is None:
        facts.add_lane(lane := Lane(_EVERYONE.id, _EVERYONE))
    lane.count = calls.issue(_EVERYONE.id)
    with calls.blocking(calls.Call(_EVERYONE, _EVERYONE.id, lane.count, clip(str(name)))):
        yield


@contextlib.contextmanager
def phase(name: str, expect_s: float | None = None) -> Iterator[None]:
    """Label a stretch of the job. With ``expect_s``, idling in it for that long is no stall."""
    if expect_s is not None:
        expect_s = float(expect_s)
        if math.isnan(expect_s) or expect_s < 0:
            raise ValueError(f"expect_s must be a number of seconds, not {expect_s}")
        expect_s = min(expect_s, 1e9)
    entry = clip(str(name), 100), time.monotonic(), expect_s
    facts.phases.append(entry)
    try:
        yield
    finally:
        with contextlib.suppress(ValueError):  # a fork inside the phase has cleared the list
            facts.phases.remove(entry)


class _Tracked(Generic[T]):
    def __init__(self, iterable: Iterable[T], name: str | None, length: int | None) -> None:
        self._iterable, self._name, self._length = iterable, name, length

    def __len__(self) -> int:
        if self._length is None:
            raise TypeError("the tracked iterable has no length")
        return self._length

    def __bool__(self) -> bool:
        return self._length != 0

    def __iter__(self) -> Iterator[T]:
        iterator = iter(self._iterable)
        name = clip(str(self._name or ""), 100)
        length = None if self._length is None else max(0, int(self._length))
        followed: PassRecord | None = getattr(iterator, "_rankwatch_pass", None)
        if followed is not None:
            followed.about.name = name
            followed.about.length = length
            return iterator
        about = begin_pass(self._iterable, type(self._iterable).__name__)
        about.name, about.length = name, length
        return Draws(iterator, about)


class Draws(Generic[T]):
    """An iterator that is followed as a pass."""

    def __init__(self, iterator: Iterator[T], about: Pass) -> None:
        self._iterator = iterator
        self._record = PassRecord(about, self)

    def __iter__(self) -> Iterator[T]:
        return self

    def __next__(self) -> T:
        batch: T = self._record.draw(next, self._iterator)
        return batch
