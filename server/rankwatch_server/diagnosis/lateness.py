"""Who kept whom waiting, from counters that all ranks read at the same instants.

At an instant, a rank is late if a peer has issued a collective that it has not, and it is not
itself waiting in another group. Durations cannot show this: a collective makes them all equal.
"""

from __future__ import annotations

from collections import defaultdict, deque
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rankwatch.protocol import SLOT_S, Pulse, is_pair_lane
from rankwatch_server.diagnosis.linking import link
from rankwatch_server.diagnosis.snapshot import RankFacts, Snapshot

Counts = NDArray[np.int64]
Flags = NDArray[np.bool_]

KEPT_BLOCKS = 600
MAX_SLOTS = 100
#: Being behind by less is within what the ranks' clocks and threads can be off by.
MIN_LAG_S = 0.005
#: A longer wait for one rank is a checkpoint or an evaluation, not straggling.
MAX_EPISODE_S = 1.5
MAX_EPISODE_STEPS = 3


@dataclass
class Block:
    """About a second of a run. Arrays have one entry for each rank."""

    slots: int
    #: Slots in episodes of lateness that ended in this block, and the number of those episodes.
    late: NDArray[np.int16]
    episodes: NDArray[np.int16]
    #: The same, for episodes that lasted for several steps.
    paused: NDArray[np.int16]
    pauses: int
    #: Slots in which all waited for a single rank.
    lone: int
    waiting: NDArray[np.int16]
    advanced: bool


@dataclass
class Reading:
    """Every rank's counters at one instant; -1 where a rank gave none."""

    at: float
    steps: Counts
    batches: Counts
    collectives: Counts


class Lateness:
    def __init__(self, world_size: int) -> None:
        self.blocks: deque[Block] = deque(maxlen=KEPT_BLOCKS)
        #: Slots that each rank has kept others waiting for, long waits included.
        self.total: Counts = np.zeros(world_size, np.int64)
        self.latest: Reading | None = None
        self._pulses: dict[int, deque[Pulse]] = defaultdict(lambda: deque(maxlen=8))
        self._slot: int | None = None
        self._length: Counts = np.zeros(world_size, np.int64)
        self._count: Counts = np.zeros(world_size, np.int64)

    def add(self, rank: int, pulse: Pulse) -> None:
        self._pulses[rank].append(pulse)

    def window(self, seconds: float) -> list[Block]:
        """The latest blocks, which together cover that long if the run is old enough."""
        blocks, slots = [], 0
        for block in reversed(self.blocks):
            if slots * SLOT_S >= seconds:
                break
            blocks.append(block)
            slots += block.slots
        return blocks[::-1]

    def waiting_share(self, rank: int) -> float:
        """Of the last ten seconds in which anything advanced."""
        blocks = [block for block in self.blocks if block.advanced][-10:]
        slots = sum(block.slots for block in blocks)
        return sum(int(block.waiting[rank]) for block in blocks) / slots if slots else 0.0

    def advance(self, snapshot: Snapshot, step_s: float, now: float) -> Reading | None:
        """Compare the slots that every rank has had time to report."""
        stop = int((now - snapshot.interval_s - 0.3) / SLOT_S)
        start = max(stop - 10 if self._slot is None else self._slot, stop - MAX_SLOTS)
        if stop <= start:
            return None
        self._slot = stop
        table = _Table(len(self.total), start, stop)
        for rank, pulses in self._pulses.items():
            table.fill(snapshot.ranks[rank], pulses)
        late, waiting, issued = table.compare(_pipelines(snapshot))
        self.total += late.sum(axis=1)
        self.blocks.append(self._close_episodes(late, waiting, issued, step_s))
        self.latest = Reading((stop - 0.5) * SLOT_S, table.steps, table.batches, table.collectives)
        return self.latest

    def _close_episodes(self, late: Flags, waiting: Flags, issued: Counts, step_s: float) -> Block:
        """An episode is a rank's lateness for one collective."""
        longest = max(MAX_EPISODE_S, MAX_EPISODE_STEPS * step_s) / SLOT_S
        pause = max(2, 1.5 * step_s / SLOT_S)
        slots, episodes, paused = np.zeros((3, len(late)), np.int16)
        pauses = lone = 0
        for is_late, count in zip(late.T, issued.T, strict=True):
            over = (self._length > 0) & (~is_late | (count != self._count))
            lengths = np.where(over & (self._length <= longest), self._length, 0).astype(np.int16)
            slots += lengths
            episodes += lengths > 0
            paused += np.where(lengths >= pause, lengths, 0).astype(np.int16)
            pauses += bool((lengths >= pause).any())
            self._length = np.where(over, 0, self._length) + is_late
            self._count = count
            lone += int(is_late.sum() == 1 and self._length.max() <= longest)
        waited = waiting.sum(axis=1).astype(np.int16)
        advanced = bool(
            ((issued[:, -1] > issued[:, 0]) & (issued[:, 0] > 0)).any() or episodes.any()
        )
        return Block(late.shape[1], slots, episodes, paused, pauses, lone, waited, advanced)


class _Table:
    """The pulses of a stretch of slots, as a matrix for each set of ranks that can be compared."""

    def __init__(self, world_size: int, start: int, stop: int) -> None:
        self._start, self._stop = start, stop
        self.steps, self.batches, self.collectives = np.full((3, world_size), -1, np.int64)
        self._delayed = np.zeros((world_size, stop - start), bool)
        self._rows: dict[tuple[str, bool], dict[int, list[int]]] = defaultdict(dict)

    def fill(self, facts: RankFacts, pulses: deque[Pulse]) -> None:
        rank, start, width = facts.rank, self._start, self._stop - self._start
        while pulses and pulses[0].slot + len(pulses[0].steps) <= start:
            pulses.popleft()
        role = facts.report.batches > 0
        for pulse in pulses:
            offset, length = pulse.slot - start, len(pulse.steps)
            first, last = max(0, -offset), min(length, width - offset)
            if first >= last or len(pulse.batches) != length:
                continue
            total = 0
            for lane, counts in pulse.lanes.items():
                if len(counts) != length or facts.is_background(lane):
                    continue
                total += counts[last - 1]
                if not facts.report.activity.shadowing and not is_pair_lane(lane):
                    rows = self._rows[lane, role]
                    row = rows.get(rank) or rows.setdefault(rank, [-1] * width)
                    row[offset + first : offset + last] = counts[first:last]
            for index in pulse.delayed:
                if first <= index < last:
                    self._delayed[rank, offset + index] = True
            if offset + last == width:
                self.steps[rank] = pulse.steps[last - 1]
                self.batches[rank] = pulse.batches[last - 1]
                self.collectives[rank] = total

    def compare(self, pipelines: dict[int, int]) -> tuple[Flags, Flags, Counts]:
        behind, waiting = np.zeros((2, *self._delayed.shape), bool)
        issued = np.zeros(self._delayed.shape, np.int64)
        for rows in self._rows.values():
            stages = [pipelines[rank] for rank in rows if rank in pipelines]
            if len(rows) < 2 or len(set(stages)) < len(stages):
                continue  # stages of one pipeline do different work, and arrive in turn
            ranks, counts = np.fromiter(rows, np.int64), np.array(list(rows.values()), np.int64)
            exact = np.where(self._delayed[ranks], -1, counts)
            lead = exact.max(axis=0)
            known = lead[lead >= 0]
            rate = (known[-1] - known[0]) / (len(known) * SLOT_S) if len(known) else 0.0
            stuck = np.diff(counts, axis=1, prepend=-1) == 0
            lags = (counts >= 0) & (counts < lead) & (stuck | (lead - counts >= rate * MIN_LAG_S))
            behind[ranks] |= lags
            waiting[ranks] |= (exact == lead) & lags.any(axis=0)
            issued[ranks] += counts
        return behind & ~waiting, waiting, issued


def _pipelines(snapshot: Snapshot) -> dict[int, int]:
    """Ranks that keep passing messages to each other, directly or not, get the same number."""
    ends: dict[str, list[int]] = defaultdict(list)
    for rank, facts in snapshot.ranks.items():
        for lane, count in facts.report.lanes.items():
            if is_pair_lane(lane) and count > max(facts.report.steps, 10) // 2:
                ends[lane].append(rank)
    return link(ends.values())
