"""The words of ``straggler``."""

from __future__ import annotations

from collections import Counter

from rankwatch.protocol import Frame
from rankwatch_server.diagnosis import words
from rankwatch_server.diagnosis.findings import Text
from rankwatch_server.diagnosis.situation import Situation
from rankwatch_server.diagnosis.snapshot import RankFacts
from rankwatch_server.diagnosis.timing.losses import Cause, Loss, Losses

_CURES = {
    "data": "Speed up that rank's input: more `num_workers`, a local copy of its shard, or shards "
    "of equal cost.",
    "compute": "Check that host for a throttled or shared GPU and for other processes, and "
    "whether the rank gets larger batches or extra work such as logging.",
    "gc": "Call `gc.disable()`, and `gc.collect()` on all ranks at the same step, so that the "
    "pauses coincide.",
    "pauses": "Look for periodic work that each rank does at its own time, such as logging, and "
    "do it on all ranks at the same step.",
    "device": "Check that rank's GPU for throttling and other processes with `nvidia-smi -q`, and "
    "whether the rank gets larger batches.",
}
_STEADY = {
    "data": "slow data loading",
    "gc": "garbage collection in its compute",
    "compute": "slow compute",
}
_MOVING = {"gc": "garbage collection", "data": "waits for data", "pauses": "in compute"}


def steady(
    situation: Situation,
    losses: Losses,
    culprits: list[int],
    worst: RankFacts,
    loss: Loss,
    cause: Cause,
    *,
    on_device: bool,
) -> Text:
    peers, loader_pass = losses.peers_of(set(culprits)), worst.current_pass()
    how_long = (
        f", about {words.duration(loss.share * situation.step_s)} a step"
        if situation.step_s
        else ""
    )
    if loss.pause_s:
        every = words.duration(loss.pause_s / loss.share)
        how_long = f": it pauses for about {words.duration(loss.pause_s)} every {every}"
    own, usual = (losses.rate(ranks, "data_s", loss) for ranks in ([worst], peers))
    return Text(
        summary=_summary(culprits, _STEADY[cause], loss.share),
        why=words.sentences(
            f"rank {worst.rank} on {worst.host} keeps arriving last at its collectives{how_long}",
            f"it spends {own:.0%} of its time in its loader, and its peers {usual:.0%}"
            if cause == "data"
            else "the time goes in its forward or backward pass, or elsewhere in the loop's body",
            "its operations finish as soon as it issues them, so its peers' GPUs wait for it"
            if on_device
            else None,
        ),
        next=f"{_CURES['device']} A busy host would look the same." if on_device else _CURES[cause],
        location=loader_pass.site if cause == "data" and loader_pass else _own_line(worst, peers),
    )


def moving(culprits: list[int], share: float, cause: str) -> Text:
    return Text(
        summary=words.sentence(
            f"pauses ({_MOVING[cause]}) move among {words.ranks(culprits)}; {_cost(share)}"
        ),
        why="Each pause holds up every other rank at the next collective, so their costs add up.",
        next=_CURES[cause],
        location=None,
    )


def timed(culprits: list[int], worst: RankFacts, share: float) -> Text:
    own = worst.report.communication_share or 0.0
    return Text(
        summary=_summary(culprits, _STEADY["compute"], share),
        why=words.sentence(
            f"rank {worst.rank}'s device spends {own:.0%} of its time in collectives and its "
            f"peers' {own + share:.0%}, so it keeps arriving last"
        ),
        next=_CURES["device"],
        location=None,
    )


def _summary(culprits: list[int], cause: str, share: float) -> str:
    who = words.ranks(culprits, "is a straggler", "are stragglers")
    return words.sentence(f"{who} ({cause}); {_cost(share)}")


def _cost(share: float) -> str:
    return f"the job loses {share:.0%} of its time waiting"


def _own_line(facts: RankFacts, peers: list[RankFacts]) -> Frame | None:
    """A line at which this rank keeps being seen, and its peers never are."""
    elsewhere = {(m.where.file, m.where.line) for peer in peers for m in peer.trail if m.where}
    lines = [
        m.where for m in facts.trail if m.where and (m.where.file, m.where.line) not in elsewhere
    ]
    seen = Counter((frame.file, frame.line) for frame in lines)
    return next((frame for frame in lines if seen[frame.file, frame.line] >= 3), None)
