"""The job advances, but keeps waiting for the same ranks, or for pauses that move among them."""

from __future__ import annotations

import itertools
import statistics
from collections import Counter

import numpy as np
from numpy.typing import NDArray

from rankwatch.protocol import SLOT_S, Frame
from rankwatch_server.diagnosis import words
from rankwatch_server.diagnosis.findings import Finding
from rankwatch_server.diagnosis.lateness import Block
from rankwatch_server.diagnosis.rules import slow_device
from rankwatch_server.diagnosis.situation import Situation
from rankwatch_server.diagnosis.snapshot import RankFacts

WINDOW_STEPS = 12
#: Fewer delays than this in a window are checkpoints or bad luck.
MIN_EPISODES = 8
MIN_PAUSES = 6
#: Ranks that jitter at random leave one of them last for less of the time than this.
LONE_SHARE = 0.55
MAX_PEERS = 64

_CURES = {
    "data": "Speed up that rank's input: more `num_workers`, a local copy of its shard, or shards "
    "of equal cost.",
    "compute": "Check that host for a throttled or shared GPU and for other processes, and "
    "whether the rank gets larger batches or extra work such as logging.",
    "gc": "Call `gc.disable()`, and `gc.collect()` on all ranks at the same step, so that the "
    "pauses coincide.",
    "pauses": "Look for periodic work that each rank does at its own time, such as garbage "
    "collection or logging, and do it on all ranks at the same step.",
}


def find(situation: Situation) -> Finding | None:
    """A CPU that queues work for a device may rightly trail its peers', so counts prove less."""
    found = _by_counts(situation)
    if found is not None and found.details["cause"] not in ("data", "gc"):
        groups = situation.ranks[found.culprits[0]].groups.values()
        found = None if any(group.on_device for group in groups) else found
    return found or slow_device.find(situation)


def _by_counts(situation: Situation) -> Finding | None:
    window_s = max(situation.thresholds.straggler_window_s, WINDOW_STEPS * situation.step_s)
    blocks = situation.lateness.window(window_s) if situation.lateness else []
    if (
        sum(block.slots for block in blocks) * SLOT_S < 0.7 * min(window_s, 600)
        or not situation.live
    ):
        return None
    before = situation.previous("straggler")
    # An alert that fires needs only half the evidence to stay, so that it does not flap.
    ease = 0.5 if before else 1.0
    steady = _steady(
        situation, blocks, before.culprits if before and not before.details["moving"] else []
    )
    moving = _moving(situation, blocks, ease if before and before.details["moving"] else 1.0)
    if len(moving) > len(steady) and not (steady and _dominate(blocks, steady)):
        culprits = sorted({*moving, *(before.culprits if before else ())})
        return _finding(situation, culprits, blocks, moving=True)
    forecast = situation.previous("uneven_loaders")
    if forecast is not None and forecast.details["unequal_pace"]:
        steady = sorted(set(steady).difference(forecast.culprits))  # late for the same reason
    return _finding(situation, steady, blocks, moving=False) if steady else None


def _shares(blocks: list[Block]) -> NDArray[np.float64]:
    late: NDArray[np.float64] = np.sum([block.late for block in blocks], axis=0, dtype=np.float64)
    return late / sum(block.slots for block in blocks)


def _dominate(blocks: list[Block], ranks: list[int]) -> bool:
    shares = _shares(blocks)
    return bool(shares[ranks].sum() >= 0.75 * shares.sum())


def _steady(situation: Situation, blocks: list[Block], already: list[int]) -> list[int]:
    shares = _shares(blocks)
    ease = np.ones(len(shares))
    ease[already] = 0.5
    needed = situation.thresholds.straggler_share * ease
    episodes = np.sum([block.episodes for block in blocks], axis=0)
    waited = np.sum([block.waiting for block in blocks], axis=0)
    compared = shares[(waited > 0) | (shares > 0)]
    usual = float(np.quantile(compared, 0.25, method="lower")) if len(compared) else 0.0
    bounds = [len(blocks) * part // 4 for part in range(5)]
    quarters = [_shares(blocks[a:b]) for a, b in itertools.pairwise(bounds) if b > a]
    lasting = np.sum([quarter - usual >= needed / 2 for quarter in quarters], axis=0) >= 3 * ease
    late = (shares - usual >= needed * 0.75) & (shares >= np.maximum(needed, 2.5 * usual * ease))
    late &= lasting & (episodes >= MIN_EPISODES * ease)
    return [int(rank) for rank in np.flatnonzero(late)]


def _moving(situation: Situation, blocks: list[Block], ease: float) -> list[int]:
    slots = sum(block.slots for block in blocks)
    needed = situation.thresholds.straggler_share * ease
    paused = np.sum([block.paused for block in blocks], axis=0)
    shares = _shares(blocks)
    episodes = sum(int(block.episodes.sum()) for block in blocks)
    ranks = np.empty(0, np.int64)
    if paused.sum() / slots >= needed and sum(b.pauses for b in blocks) >= MIN_PAUSES * ease:
        ranks = np.flatnonzero(paused)
    elif episodes >= MIN_EPISODES * ease:
        lone = sum(block.lone for block in blocks) / slots
        collecting = sum(facts.rate("gc_s") or 0.0 for facts in situation.live[:MAX_PEERS])
        if lone >= LONE_SHARE * ease**0.5 or min(lone, collecting) >= needed:
            ranks = np.flatnonzero(shares >= shares.max() / 4)
    return [int(rank) for rank in ranks] if len(ranks) > 1 else []


def _finding(
    situation: Situation, culprits: list[int], blocks: list[Block], *, moving: bool
) -> Finding:
    recent = blocks[len(blocks) // 2 :]
    shares = _shares(recent)
    worst = situation.ranks[max(culprits, key=lambda rank: shares[rank])]
    slots = sum(block.slots for block in recent)
    waited = np.sum([block.waiting for block in recent], axis=0) / slots
    lost = min(
        0.99,
        max(
            float(shares[worst.rank]),
            min(float(shares.sum()), float(waited.max()) * 1.5) if moving else 0.0,
        ),
    )
    late = set(culprits)
    peers = [facts for facts in situation.live if facts.rank not in late][:MAX_PEERS]
    cause = _cause(worst, [] if moving else peers, float(shares[worst.rank]))
    location: Frame | None = None
    if moving:
        cause = "pauses" if cause == "compute" else cause
        kind = {"gc": "garbage collection", "data": "waits for data"}.get(cause, "in compute")
        summary = f"pauses ({kind}) move among {words.ranks(culprits)}"
        why = "each pause holds up every other rank at the next collective, so their costs add up"
    else:
        kind = {"data": "slow data loading", "gc": "garbage collection in its compute"}.get(
            cause, "slow compute"
        )
        summary = f"{words.ranks(culprits, 'is a straggler', 'are stragglers')} ({kind})"
        step = (
            f", about {words.duration(lost * situation.step_s)} a step" if situation.step_s else ""
        )
        own, usual = worst.rate("data_s") or 0.0, _median(peers, "data_s")
        loading = f"it spends {own:.0%} of its time in its loader, and its peers {usual:.0%}"
        why = words.sentences(
            f"rank {worst.rank} on {worst.host} keeps arriving last at its collectives{step}",
            loading
            if cause == "data"
            else "the time goes in its forward or backward pass, or elsewhere in the loop's body",
        )
        walk = worst.current_pass()
        location = walk.site if cause == "data" and walk else _own_line(worst, peers)
    return Finding(
        kind="straggler",
        severity="warning",
        culprits=culprits,
        waiting=[int(rank) for rank in np.flatnonzero(waited > 0) if rank not in late],
        summary=words.sentence(f"{summary}; the job loses {lost:.0%} of its time waiting"),
        why=words.sentence(why),
        next=_CURES[cause],
        location=location,
        details={"cause": cause, "share": round(lost, 2), "moving": moving},
    )


def _median(ranks: list[RankFacts], counter: str) -> float:
    return statistics.median([facts.rate(counter) or 0.0 for facts in ranks] or [0.0])


def _cause(facts: RankFacts, peers: list[RankFacts], share: float) -> str:
    """Rates cover a longer stretch than the straggling may, hence the low bar."""
    extra = {c: (facts.rate(f"{c}_s") or 0.0) - _median(peers, f"{c}_s") for c in ("gc", "data")}
    cause = "gc" if extra["gc"] >= 0.8 * extra["data"] else "data"
    return cause if extra[cause] >= 0.3 * share else "compute"


def _own_line(facts: RankFacts, peers: list[RankFacts]) -> Frame | None:
    """A line at which this rank keeps being seen, and its peers never are."""
    elsewhere = {(m.where.file, m.where.line) for peer in peers for m in peer.trail if m.where}
    lines = [
        m.where for m in facts.trail if m.where and (m.where.file, m.where.line) not in elsewhere
    ]
    seen = Counter((frame.file, frame.line) for frame in lines)
    return next((frame for frame in lines if seen[frame.file, frame.line] >= 3), None)
