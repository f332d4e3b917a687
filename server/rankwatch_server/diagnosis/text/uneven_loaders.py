"""The words of ``uneven_loaders``, whose cure other alerts share."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from rankwatch.protocol import Pass
from rankwatch_server.diagnosis import words
from rankwatch_server.diagnosis.findings import Text
from rankwatch_server.diagnosis.loops.cohorts import (
    Member,
)
from rankwatch_server.diagnosis.loops.drift import Drift, Hang
from rankwatch_server.diagnosis.snapshot import RankFacts


def cure(facts: RankFacts, loader_pass: Pass | None) -> str:
    remedies = [group.remedy for group in facts.groups.values()]
    if remedies and all(remedies):
        return f"Give every rank the same number of batches: {remedies[0]}."
    is_stream = loader_pass is None or loader_pass.size is None
    ways = [
        "wrap the loader in `rankwatch.even()`",
        "stop every rank after a fixed number of steps"
        if is_stream
        else "shard the data with a `DistributedSampler`",
        *["use DDP's `join()`"] * any(group.has_ddp for group in facts.groups.values()),
    ]
    return f"Give every rank the same number of batches: {', '.join(ways[:-1])}, or {ways[-1]}."


def text(
    members: dict[int, Member],
    culprits: list[int],
    short: Member,
    long: Member,
    left_s: float | None,
    later: Hang | None,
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
            f"differ: {_lengths(members.values(), {})}",
            pace,
            f"if this loop runs to its end, {words.ranks(others)} will hang"
            + ("" if same else f" at batch {words.count(length + 1)}"),
            f"with no collective between the epochs, that hang comes {_when(later)} instead"
            if short.loader_pass.repeats and short.loader_pass.epochs != 1 and not same
            else None,
        ),
        next=cure(short.facts, short.loader_pass),
        location=short.loader_pass.site,
    )


def across_epochs(found: Drift, left_s: float | None) -> Text:
    short, long = (found.lengths[each.facts.rank] for each in (found.short, found.long))
    others = sorted(set(found.lengths).difference(found.culprits))
    longest = [rank for rank in others if found.lengths[rank] == long]
    soon = f" in about {words.duration(left_s)}" if left_s and left_s >= 1 else ""
    loader_pass = found.short.loader_pass
    return Text(
        summary=words.sentence(
            f"{words.ranks(found.culprits)} will run out of data{soon}, with "
            f"{words.batches(short)} an epoch; {words.ranks(longest, 'has', 'have')} "
            f"{words.count(long)}"
        ),
        why=words.sentences(
            f"the loop{words.at(loader_pass.site)} communicates as it goes, and in epoch "
            f"{loader_pass.epoch} its loaders differed: {_lengths(found.members, found.lengths)}",
            "nothing holds the ranks together between epochs, so they drift apart",
            f"if every epoch runs like that one, {words.ranks(others)} will hang "
            f"{_when(found.hang)}",
        ),
        next=cure(found.short.facts, loader_pass),
        location=loader_pass.site,
    )


def _when(hang: Hang | None) -> str:
    if hang is None:
        return "after the short ranks' last epoch"
    return f"at batch {words.count(hang.batch)} of epoch {hang.epoch}"


def _lengths(members: Iterable[Member], drawn: dict[int, int]) -> str:
    alike: dict[tuple[int, str, int | None], list[int]] = defaultdict(list)
    for member in members:
        loader_pass = member.loader_pass
        length = drawn.get(member.facts.rank) or loader_pass.length or 0
        alike[length, loader_pass.dataset, loader_pass.size].append(member.facts.rank)

    def say(loader: tuple[int, str, int | None]) -> str:
        length, dataset, size = loader
        dataset += "" if size is None else f" of {words.count(size)}"
        return f"{words.ranks(alike[loader], 'has', 'have')} {words.batches(length)} ({dataset})"

    return words.listing(sorted(alike, key=lambda loader: loader[0]), say=say)
