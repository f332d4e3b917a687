"""The job advances, but keeps waiting for the same ranks, or for pauses that move among them."""

from __future__ import annotations

import itertools
import math
import statistics
from collections import Counter

import numpy as np
from numpy.typing import NDArray

from rankwatch.protocol import SLOT_S, Frame
from rankwatch_server.diagnosis import words
from rankwatch_server.diagnosis.findings import Finding
from rankwatch_server.diagnosis.situation import Situation
from rankwatch_server.diagnosis.snapshot import RankFacts
from rankwatch_server.diagnosis.timing import slow_device
from rankwatch_server.diagnosis.timing.lateness import Block

WINDOW_STEPS = 12
#: Fewer delays than this in a window are checkpoints or bad luck.
MIN_EPISODES = 8
MIN_PAUSES = 6
#: With fewer pauses in a window, they make a straggler only by taking half of the time.
OFTEN = 10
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
        if any(group.on_device for group in groups):
            found = slow_device.confirm(situation, found)
    return found or slow_device.find(situation)


def _by_counts(situation: Situation) -> Finding | None:
    window_s = _window_s(situation)
    blocks = situation.lateness.window(window_s) if situation.lateness else []
    if _slots(blocks) * SLOT_S < 0.7 * min(window_s, 600) or not situation.live:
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


def _window_s(situation: Situation) -> float:
    return max(situation.thresholds.straggler_window_s, WINDOW_STEPS * situation.step_s)


def _slots(blocks: list[Block]) -> int:
    return sum([block.slots for block in blocks])


def _total(arrays: list[NDArray[np.int16]]) -> NDArray[np.int32]:
    total: NDArray[np.int32] = np.add.reduce(np.array(arrays), dtype=np.int32)
    return total


def _shares(blocks: list[Block]) -> NDArray[np.float64]:
    return _total([block.late for block in blocks]) / _slots(blocks)


def _quarters(blocks: list[Block], window_s: float) -> list[list[Block]]:
    """A block of several seconds counts for each of them, so it may be in several quarters."""
    seconds = [block for block in blocks for _ in range(max(1, round(block.slots * SLOT_S)))]
    del seconds[: -max(len(blocks), math.ceil(window_s))]
    bounds = [len(seconds) * part // 4 for part in range(5)]
    return [seconds[start:stop] for start, stop in itertools.pairwise(bounds) if stop > start]


def _dominate(blocks: list[Block], ranks: list[int]) -> bool:
    shares = _shares(blocks)
    return bool(shares[ranks].sum() >= 0.75 * shares.sum())


def _steady(situation: Situation, blocks: list[Block], already: list[int]) -> list[int]:
    shares = _shares(blocks)
    if shares[shares.argmax()] < situation.thresholds.straggler_share * (0.5 if already else 1):
        return []
    ease = np.ones(len(shares))
    ease[already] = 0.5
    needed = situation.thresholds.straggler_share * ease
    episodes = _total([block.episodes for block in blocks])
    waited = _total([block.waiting for block in blocks])
    compared = shares[(waited > 0) | (shares > 0)]
    usual = float(np.quantile(compared, 0.25, method="lower")) if len(compared) else 0.0
    quarters = [_shares(quarter) for quarter in _quarters(blocks, _window_s(situation))]
    lasting = np.sum([quarter - usual >= needed / 2 for quarter in quarters], axis=0) >= 3 * ease
    late = (shares - usual >= needed * 0.75) & (shares >= np.maximum(needed, 2.5 * usual * ease))
    late &= lasting & (episodes >= MIN_EPISODES * ease)
    late &= _shares(blocks[len(blocks) // 2 :]) >= needed / 4  # or it is over already
    windows = max(1.0, _slots(blocks) * SLOT_S / _window_s(situation))
    pause_often = sum([block.pauses for block in blocks]) >= OFTEN * windows * ease
    # A few checkpoints must not pass for straggling because of some blips between them.
    between_pauses = shares - _total([block.paused for block in blocks]) / _slots(blocks)
    return _ranks(late & (pause_often | (shares >= 0.5 * ease) | (between_pauses >= needed * 0.75)))


def _moving(situation: Situation, blocks: list[Block], ease: float) -> list[int]:
    slots, needed = _slots(blocks), situation.thresholds.straggler_share * ease
    if sum([block.pauses for block in blocks]) >= MIN_PAUSES * ease:
        paused = _total([block.paused for block in blocks])
        if paused.sum() / slots >= needed:
            return _several(paused > 0)
    lone, enough = sum([block.lone for block in blocks]) / slots, LONE_SHARE * ease**0.5
    if lone < enough and (lone < needed or _collecting(situation) < needed):
        return []
    if _total([block.episodes for block in blocks]).sum() < MIN_EPISODES * ease:
        return []
    shares = _shares(blocks)
    return _several(shares >= shares.max() / 4)


def _collecting(situation: Situation) -> float:
    """The ranks' shares of time in garbage collection, added up."""
    return sum(_rate(situation, facts, "gc_s") for facts in situation.live[:MAX_PEERS])


def _ranks(flags: NDArray[np.bool_]) -> list[int]:
    ranks: list[int] = np.flatnonzero(flags).tolist()
    return ranks


def _several(flags: NDArray[np.bool_]) -> list[int]:
    ranks = _ranks(flags)
    return ranks if len(ranks) > 1 else []


def _finding(
    situation: Situation, culprits: list[int], blocks: list[Block], *, moving: bool
) -> Finding:
    recent = blocks[len(blocks) // 2 :]
    shares = _shares(recent)
    worst = situation.ranks[culprits[shares[culprits].argmax()]]
    waited = _total([block.waiting for block in recent]) / _slots(recent)
    lost = min(
        0.99,
        max(
            float(shares[worst.rank]),
            min(float(shares.sum()), float(waited.max()) * 1.5) if moving else 0.0,
        ),
    )
    late = set(culprits)
    peers = [facts for facts in situation.live if facts.rank not in late][:MAX_PEERS]
    cause = _cause(situation, worst, [] if moving else peers, float(shares[worst.rank]))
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
        own, usual = _rate(situation, worst, "data_s"), _median(situation, peers, "data_s")
        loading = f"it spends {own:.0%} of its time in its loader, and its peers {usual:.0%}"
        why = words.sentences(
            f"rank {worst.rank} on {worst.host} keeps arriving last at its collectives{step}",
            loading
            if cause == "data"
            else "the time goes in its forward or backward pass, or elsewhere in the loop's body",
        )
        loader_pass = worst.current_pass()
        location = loader_pass.site if cause == "data" and loader_pass else _own_line(worst, peers)
    return Finding(
        kind="straggler",
        severity="warning",
        culprits=culprits,
        waiting=[rank for rank in _ranks(waited > 0) if rank not in late],
        summary=words.sentence(f"{summary}; the job loses {lost:.0%} of its time waiting"),
        why=words.sentence(why),
        next=_CURES[cause],
        location=location,
        details={"cause": cause, "share": round(lost, 2), "moving": moving},
    )


def _rate(situation: Situation, facts: RankFacts, counter: str) -> float:
    """Where reports are rare, a rank's whole trail would reach back to long before the trouble."""
    return facts.rate(counter, over_s=1.5 * _window_s(situation)) or 0.0


def _median(situation: Situation, ranks: list[RankFacts], counter: str) -> float:
    return statistics.median([_rate(situation, facts, counter) for facts in ranks] or [0.0])


def _cause(situation: Situation, facts: RankFacts, peers: list[RankFacts], share: float) -> str:
    """Rates cover a longer stretch than the straggling may, hence the low bar."""
    extra = {
        cause: _rate(situation, facts, f"{cause}_s") - _median(situation, peers, f"{cause}_s")
        for cause in ("gc", "data")
    }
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
