"""Peers wait for a rank that is idle outside any collective, or silent."""

from __future__ import annotations

from rankwatch_server.diagnosis.findings import Depth, Finding
from rankwatch_server.diagnosis.situation import Situation
from rankwatch_server.diagnosis.snapshot import RankFacts
from rankwatch_server.diagnosis.text import rank_stalled as say
from rankwatch_server.diagnosis.waits import silence
from rankwatch_server.diagnosis.waits.graph import (
    Wait,
    waiters_of,
)


def find(situation: Situation) -> Finding | None:
    graph = situation.graph
    held_up = {wait for rank in graph.roots for wait in graph.holding[rank]}
    overdue = {wait for wait in held_up if _is_overdue(situation, wait)}
    silent = silence.explain(situation)
    presumed = set(silent.waiting)
    culprits = [
        rank
        for rank in graph.roots
        if rank not in presumed
        and any(
            wait in overdue and _is_stalled(situation, rank, wait) for wait in graph.holding[rank]
        )
    ]
    if not culprits:
        return _behind_silence(situation, silent) if presumed else _everyone_idle(situation)
    waits = graph.behind(culprits)
    facts = say.spokesman(situation, culprits)
    return Finding(
        kind="rank_stalled",
        severity=situation.stall_severity(waits),
        culprits=culprits,
        waiting=sorted(presumed.union(waiters_of(waits, but=culprits))),
        timeout_at=situation.timeout_at(waits),
        details={"doing": facts.report.activity.doing},
        blocks_since=situation.since(waits),
        depth=Depth.STALL,
        harm=_stood_s(situation, facts) * (1 + any(wait.timed_out for wait in waits)),
        **say.awaited(situation, culprits, waits, silent),
    )


def _stood_s(situation: Situation, facts: RankFacts) -> float:
    """At its present line, so that the next line of a rank that recovers is no worse a moment."""
    return situation.now - (facts.at if situation.state(facts.rank) == "silent" else facts.stood_at)


def _behind_silence(situation: Situation, silent: silence.Silence) -> Finding | None:
    """No rank that waits for the idle ones can say so."""
    unheard_s = situation.now - max(situation.ranks[rank].at for rank in silent.waiting)
    idle = [situation.ranks[rank] for rank in silent.idle]
    idle = [facts for facts in idle if not situation.is_expected(facts)]
    waited_s = min([unheard_s, *(facts.report.activity.idle_s for facts in idle)])
    works = not {"busy", "running"}.isdisjoint(situation.states.values())
    if not idle or works or waited_s < max(map(situation.idle_s, idle)):
        return None
    waits = situation.graph.behind(silent.waiting)
    return Finding(
        kind="rank_stalled",
        severity="critical" if waited_s >= situation.critical_s() else "warning",
        culprits=[facts.rank for facts in idle],
        waiting=sorted({*silent.waiting, *waiters_of(waits)}),
        timeout_at=situation.timeout_at(waits),
        details={"doing": idle[0].report.activity.doing},
        blocks_since=situation.now - waited_s,
        depth=Depth.STALL,
        harm=_stood_s(situation, idle[0]),
        **say.behind_silence(situation, idle, silent),
    )


def _is_overdue(situation: Situation, wait: Wait) -> bool:
    """While one missing rank works, an idle one may only be queuing behind it for a file."""
    working = not {"busy", "running"}.isdisjoint(map(situation.states.get, wait.missing))
    return not working and (wait.failed or wait.settled_s >= situation.stall_s(wait) / 2)


def _is_stalled(situation: Situation, rank: int, wait: Wait) -> bool:
    facts, state = situation.ranks[rank], situation.state(rank)
    if situation.is_expected(facts):
        return False
    if rank in situation.graph.devices.stopped:
        return min(wait.settled_s, facts.report.quiet_s) >= situation.stall_s(wait)
    if state == "silent":
        unheard_s = situation.now - max(facts.at, situation.snapshot.deaf_until)
        return unheard_s >= situation.stall_s(wait)
    return state == "idle" and facts.report.activity.idle_s >= situation.idle_s(facts, wait)


def _everyone_idle(situation: Situation) -> Finding | None:
    """Until a loop has shown its pace, a job may rightly be waiting for a service."""
    live = situation.live
    if len(live) < situation.snapshot.world_size or not situation.shows_activity:
        return None
    if situation.graph.devices.queues or "running" in situation.states.values():
        return None
    if any(situation.state(f.rank) != "idle" or situation.is_expected(f) for f in live):
        return None
    idle_s = min(facts.report.activity.idle_s for facts in live)
    in_loop, critical_s = situation.is_in_a_loop(), situation.critical_s()
    unwakeable = all(f.report.activity.doing in ("lock", "debugger", "input") for f in live)
    if idle_s < max(*map(situation.idle_s, live), 0.0 if in_loop or unwakeable else critical_s):
        return None
    odd = say.rarest(situation)
    return Finding(
        kind="rank_stalled",
        severity="critical" if idle_s >= critical_s * (1 if in_loop else 2) else "warning",
        culprits=sorted(facts.rank for facts in live),
        details={"doing": odd.report.activity.doing},
        blocks_since=situation.now - idle_s,
        depth=Depth.STALL,
        harm=_stood_s(situation, odd),
        **say.everyone_idle(situation, odd),
    )
