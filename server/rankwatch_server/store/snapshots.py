"""A run as it is stored. Stacks and groups that several ranks share are written once."""

from __future__ import annotations

import copy
import dataclasses
import operator
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import msgspec

from rankwatch.protocol import Group, Stack
from rankwatch_server.diagnosis.situation import Memory
from rankwatch_server.diagnosis.snapshot import RankFacts, Snapshot

T = TypeVar("T")

RANKS_AT_ONCE = 64
_fields_of = operator.attrgetter(*(each.name for each in dataclasses.fields(RankFacts)))
_EMPTY_LIST, _LONG_LIST = b"\x90", b"\xdd"


@dataclass
class _SavedRank:
    facts: RankFacts
    #: Places in the run's lists.
    stacks: list[int]
    groups: list[int]


@dataclass
class SavedRun:
    snapshot: Snapshot
    memory: Memory
    judged_at: float
    ended_at: float | None
    ticks: int
    trend: list[int]
    late: list[int]
    #: These are filled only in the written form. Reading it moves them into the snapshot.
    stacks: list[Stack] = field(default_factory=list)
    groups: list[Group] = field(default_factory=list)
    ranks: list[_SavedRank] = field(default_factory=list)

    def __post_init__(self) -> None:
        for each in self.ranks:
            facts = self.snapshot.ranks[each.facts.rank] = each.facts
            try:
                facts.stacks = [self.stacks[index] for index in each.stacks]
                facts.groups = {self.groups[index].id: self.groups[index] for index in each.groups}
            except IndexError:
                raise ValueError(f"rank {facts.rank} lacks a stack or a group") from None
            # It may have been written while a report was being absorbed.
            facts.current = [number for number in facts.current if number in facts.passes]
        self.stacks, self.groups, self.ranks = [], [], []


class _Shared(Generic[T]):
    """Equal parts are one object, since the decoder shares them."""

    def __init__(self) -> None:
        self.parts: list[T] = []
        self._places: dict[int, int] = {}

    def places_of(self, parts: Iterable[T]) -> list[int]:
        places = []
        for part in parts:
            place = self._places.setdefault(id(part), len(self.parts))
            if place == len(self.parts):
                self.parts.append(part)
            places.append(place)
        return places


def written_form(run: SavedRun) -> dict[str, Any]:
    stacks, groups, ranks = _Shared[Stack](), _Shared[Group](), []
    for facts in run.snapshot.ranks.values():
        report = copy.copy(facts.report)
        report.pulse = report.evidence = report.stacks = report.groups = report.versions = None
        report.passes, report.firsts = [], []
        bare = RankFacts(*_fields_of(facts))
        places = stacks.places_of(bare.stacks), groups.places_of(bare.groups.values())
        bare.report, bare.stacks, bare.groups = report, [], {}
        ranks.append(_SavedRank(bare, *places))
    snapshot = dataclasses.replace(run.snapshot, ranks={})
    parts = {"snapshot": snapshot, "stacks": stacks.parts, "groups": groups.parts, "ranks": ranks}
    return vars(run) | parts


def pack(run: SavedRun) -> bytes:
    """Compressed MessagePack, made rank by rank so that other threads are not held up."""
    form, encode = written_form(run), msgspec.msgpack.Encoder().encode
    ranks, packer = form.pop("ranks"), zlib.compressobj(1)
    head = encode(form | {"ranks": []}).removesuffix(_EMPTY_LIST)
    pieces = [packer.compress(head + _LONG_LIST + len(ranks).to_bytes(4, "big"))]
    for first in range(0, len(ranks), RANKS_AT_ONCE):
        pieces.append(packer.compress(b"".join(map(encode, ranks[first : first + RANKS_AT_ONCE]))))
    return b"".join([*pieces, packer.flush()])
