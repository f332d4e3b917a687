"""The words of ``uneven_loaders``, whose cure other alerts share."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from rankwatch_server.diagnosis import words
from rankwatch_server.diagnosis.findings import Text
from rankwatch_server.diagnosis.loops.cohorts import (
    Member,
)
from rankwatch_server.diagnosis.snapshot import RankFacts

_USUAL_REMEDY = (
    "wrap the loader in `rankwatch.even()`, shard the data with a `DistributedSampler`, or use "
    "DDP's `join()`"
)


def cure(facts: RankFacts) -> str:
    remedies = [group.remedy for group in facts.groups.values()]
    remedy = remedies[0] if remedies and all(remedies) else _USUAL_REMEDY
    return f"Give every rank the same number of batches: {remedy}."


def text(
    members: dict[int, Member],
    culprits: list[int],
    short: Member,
    long: Member,
    left_s: float | None,
) -> Text:
    length = short.loader_pass.length or 0
    soon = f" in about {words.duration(left_s)}" if left_s and left_s >= 1 else ""
    others = sorted(set(members).difference(culprits))
    longest = [
        rank for rank in others if members[rank].loader_pass.length == long.loader_pass.length
    ]
    same = short.loader_pass.length == long.loader_pass.length
    most = words.count(long.loader_pass.length or 0)
    pace = "They draw more batches for each collective than the others do" if same else None
    return Text(
        summary=words.sentence(
            f"{words.ranks(culprits)} will run out of data{soon}, after {words.batches(length)}"
            + (
                ", ahead of the others"
                if same
                else f"; {words.ranks(longest, 'has', 'have')} {most}"
            )
        ),
        why=words.sentences(
            f"the loop{words.at(short.loader_pass.site)} communicates as it goes, and its loaders "
            f"differ: {_lengths(members.values())}",
            pace,
            f"if this loop runs to its end, {words.ranks(others)} will hang"
            + ("" if same else f" at batch {words.count(length + 1)}"),
        ),
        next=cure(short.facts),
        location=short.loader_pass.site,
    )


def _lengths(members: Iterable[Member]) -> str:
    alike: dict[tuple[int, str, int | None], list[int]] = defaultdict(list)
    for member in members:
        loader_pass = member.loader_pass
        alike[loader_pass.length or 0, loader_pass.dataset, loader_pass.size].append(
            member.facts.rank
        )

    def say(loader: tuple[int, str, int | None]) -> str:
        length, dataset, size = loader
        dataset += "" if size is None else f" of {words.count(size)}"
        return f"{words.ranks(alike[loader], 'has', 'have')} {words.batches(length)} ({dataset})"

    return words.listing(sorted(alike, key=lambda loader: loader[0]), say=say)
