"""Joins overlapping sets of ranks."""

from __future__ import annotations

from collections.abc import Iterable


def link(sets: Iterable[list[int]]) -> dict[int, int]:
    """Number the ranks so that those which share a set, directly or not, have the same number."""
    parent: dict[int, int] = {}

    def find(rank: int) -> int:
        while parent.setdefault(rank, rank) != rank:
            parent[rank] = parent[parent[rank]]
            rank = parent[rank]
        return rank

    for ranks in sets:
        for rank in ranks:
            parent[find(rank)] = find(ranks[0])
    return {rank: find(rank) for rank in list(parent)}
