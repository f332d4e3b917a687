"""The job advances, but keeps waiting for the same ranks, or for pauses that move among them."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from rankwatch_server.diagnosis.findings import Finding, Text
from rankwatch_server.diagnosis.situation import Situation
from rankwatch_server.diagnosis.text import straggler as say
from rankwatch_server.diagnosis.timing import slow_device
from rankwatch_server.diagnosis.timing.losses import Loss, Losses

#: Ranks that are nearly as late as a new straggler join its alert, instead of following it.
COMPANY = 0.7


@dataclass
class State:
    #: The culprits of each finding. Ranks that fall behind later are another incident.
    incidents: list[list[int]] = field(default_factory=list)
    #: When the newest incident was first found.
    opened_at: float = 0.0
    moving: list[int] = field(default_factory=list)


def find(situation: Situation, state: State) -> list[Finding]:
    losses, already = Losses(situation), {rank for ranks in state.incidents for rank in ranks}
    late = losses.by_rank(already)
    if late.keys() - already:
        late = losses.by_rank(already, COMPANY)
    moving = losses.moving(is_firing=bool(state.moving))
    if len(moving) > len(late) and _outweighs(moving, late):
        moving |= dict.fromkeys(state.moving, next(iter(moving.values())))
        found = [_moving(situation, losses, moving)]
    else:
        incidents = [[rank for rank in each if rank in late] for each in state.incidents]
        # A rank that takes less than half a window longer to prove fell behind with the others.
        is_recent = situation.now - state.opened_at < losses.window_s / 2
        if incidents and incidents[-1] and is_recent:
            incidents[-1] += late.keys() - already
        else:
            incidents.append(list(late.keys() - already))
        found = [
            _steady(situation, losses, {r: late[r] for r in x}, already) for x in incidents if x
        ]
    findings = [each for each in found if each is not None] or _slow_devices(situation, already)
    state.incidents = [each.culprits for each in findings if not each.subject]
    if state.incidents and already.isdisjoint(state.incidents[-1]):
        state.opened_at = situation.now
    state.moving = next((each.culprits for each in findings if each.subject), [])
    return findings


def _outweighs(moving: dict[int, Loss], late: dict[int, Loss]) -> bool:
    return sum(loss.share for loss in late.values()) < 0.75 * next(iter(moving.values())).share


def _steady(
    situation: Situation, losses: Losses, late: dict[int, Loss], already: set[int]
) -> Finding | None:
    culprits, peers = sorted(late), losses.peers_of(late)
    worst = situation.ranks[max(culprits, key=lambda rank: late[rank].share)]
    loss = late[worst.rank]
    cause = losses.cause(worst, peers, loss)
    on_device = cause == "compute" and slow_device.uses_a_device(worst)
    if on_device and not all(
        slow_device.holds_up_devices(situation.ranks[rank], is_firing=rank in already)
        for rank in culprits
    ):
        return None
    text = say.steady(situation, losses, culprits, worst, loss, cause, on_device=on_device)
    return _finding(culprits, _waiting(losses, late), cause, loss.share, text)


def _moving(situation: Situation, losses: Losses, late: dict[int, Loss]) -> Finding | None:
    culprits = sorted(late)
    first, share = situation.ranks[culprits[0]], late[culprits[0]].share
    cause = losses.cause(first, [], Loss(share / len(culprits)))
    if cause == "compute" and slow_device.uses_a_device(first):
        return None
    named = "pauses" if cause == "compute" else cause
    text = say.moving(culprits, share, named)
    return _finding(culprits, _waiting(losses, late), named, share, text, "moving")


def _slow_devices(situation: Situation, already: set[int]) -> list[Finding]:
    lost, held_up = slow_device.by_time_in_operations(situation, already)
    if not lost:
        return []
    culprits, worst = sorted(lost), max(lost, key=lambda rank: lost[rank])
    text = say.timed(culprits, situation.ranks[worst], lost[worst])
    return [_finding(culprits, sorted(held_up.difference(lost)), "compute", lost[worst], text)]


def _waiting(losses: Losses, late: dict[int, Loss]) -> list[int]:
    return [rank for rank in np.flatnonzero(losses.waited() > 0).tolist() if rank not in late]


def _finding(
    culprits: list[int], waiting: list[int], cause: str, share: float, text: Text, subject: str = ""
) -> Finding:
    return Finding(
        kind="straggler",
        severity="warning",
        culprits=culprits,
        waiting=waiting,
        details={"cause": cause, "share": round(share, 2), "moving": bool(subject)},
        harm=share,
        subject=subject,
        accounts_for=["slowdown"],
        **text,
    )
