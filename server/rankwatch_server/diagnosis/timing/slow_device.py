"""A slow device: its peers spend their time in operations, and it does not."""

from __future__ import annotations

import dataclasses
import statistics

from rankwatch.protocol import pair_lane
from rankwatch_server.diagnosis import words
from rankwatch_server.diagnosis.findings import Finding
from rankwatch_server.diagnosis.situation import Situation

#: A rank whose device has work left for more of the time than this may be late at no cost.
MAX_BACKLOG = 0.2

_CURE = (
    "Check that rank's GPU for throttling and other processes with `nvidia-smi -q`, and whether "
    "the rank gets larger batches."
)


def confirm(situation: Situation, late: Finding) -> Finding | None:
    """A rank that is late to issue its operations holds up its peers, if they then finish at once.

    That needs no timing, but it shows a slow GPU only where the CPU waits for it before the call.
    """
    limit = MAX_BACKLOG * (2 if situation.previous("straggler") else 1)
    backlogs = [situation.ranks[rank].report.backlog_share for rank in late.culprits]
    if late.details["moving"] or any(share is None or share > limit for share in backlogs):
        return None
    why = words.sentences(
        late.why, "its operations finish as soon as it issues them, so its peers' GPUs wait for it"
    )
    return dataclasses.replace(late, why=why, next=f"{_CURE} A busy host would look the same.")


def find(situation: Situation) -> Finding | None:
    """From the time that each device spends in operations, which needs timing."""
    needed = situation.thresholds.straggler_share
    shares = {
        facts.rank: facts.report.communication_share
        for facts in situation.notable
        if facts.report.communication_share is not None and situation.presence[facts.rank] == "live"
    }
    if not shares or max(shares.values()) - min(shares.values()) < needed / 2:
        return None
    groups = {key: g for rank in shares for key, g in situation.ranks[rank].groups.items()}
    before = situation.previous("straggler")
    already = set(before.culprits if before else ())
    lost: dict[int, float] = {}
    waiting: set[int] = set()
    for group in groups.values():
        members = [rank for rank in situation.snapshot.members(group) if rank in shares]
        if len(members) < 2 or _spans_a_pipeline(situation, members):
            continue
        usual = statistics.median_high(shares[rank] for rank in members)
        for rank in members:
            ease = 0.5 if rank in already else 1.0
            if usual - shares[rank] >= needed * ease:
                lost[rank] = max(lost.get(rank, 0.0), usual - shares[rank])
        waiting.update(members if any(rank in lost for rank in members) else ())
    if not lost:
        return None
    culprits, worst = sorted(lost), max(lost, key=lambda rank: lost[rank])
    return Finding(
        kind="straggler",
        severity="warning",
        culprits=culprits,
        waiting=sorted(waiting.difference(culprits)),
        summary=words.sentence(
            f"{words.ranks(culprits, 'is a straggler', 'are stragglers')} (slow compute); "
            f"the job loses {lost[worst]:.0%} of its time waiting"
        ),
        why=words.sentence(
            f"rank {worst}'s device spends {shares[worst]:.0%} of its time in collectives and its "
            f"peers' {shares[worst] + lost[worst]:.0%}, so it keeps arriving last"
        ),
        next=_CURE,
        details={"cause": "compute", "share": round(lost[worst], 2), "moving": False},
    )


def _spans_a_pipeline(situation: Situation, members: list[int]) -> bool:
    """Stages do different work. Any member that passes messages to another gives that away."""
    first = situation.ranks[members[0]]
    lanes = first.report.lanes
    return any(pair_lane(first.rank, rank) in lanes for rank in members)
