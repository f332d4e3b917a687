"""A rank is busy with real work, but its waiting peers have used half of their timeout."""

from __future__ import annotations

from rankwatch_server.diagnosis import words
from rankwatch_server.diagnosis.findings import Finding
from rankwatch_server.diagnosis.situation import Situation
from rankwatch_server.diagnosis.text import activity
from rankwatch_server.diagnosis.waits.graph import Wait, first_timeout, waiters_of

#: A wait is taken to go on for this long after it was last reported. Reports may be seconds apart.
PRESUMED_S = 1.5


def find(situation: Situation) -> Finding | None:
    graph, thresholds = situation.graph, situation.thresholds
    if situation.snapshot.recorded or not graph.waits:
        return None
    shares = [_used(situation, wait) for wait in graph.waits]
    used = max(shares)
    wait = graph.waits[shares.index(used)]
    if not wait.timeout_s or used < thresholds.timeout_warning:
        return None
    culprits = [
        rank
        for rank in graph.roots
        if situation.state(rank) in ("busy", "running")
        or situation.is_expected(situation.ranks[rank])
    ]
    waits = graph.behind(culprits)
    if wait not in waits:
        if wait.missing or not wait.unobserved:
            return None
        culprits, waits = [], [wait]
    timeout = f"{words.duration(wait.timeout_s)} timeout"
    waiting = waiters_of(waits)
    spent = (
        f"hit the {timeout}"
        if wait.failed
        else f"{'has' if len(waiting) == 1 else 'have'} used {used:.0%} of the {timeout}"
    )
    waited = f"{words.ranks(waiting)} {spent} waiting in {situation.inside(wait)}"
    if culprits:
        facts = situation.ranks[culprits[0]]
        summary = f"{words.ranks(culprits, 'is', 'are')} {activity.busy(facts)}; {waited}"
        why = f"rank {facts.rank} is not stuck, but the job dies if it is not done in time"
    else:
        summary = waited
        why = (
            f"all that report have entered it, but {words.ranks(wait.unobserved, 'is', 'are')} "
            "not observed, so whether it is a busy rank, a stuck one or the network is not known"
        )
    return Finding(
        kind="timeout_near",
        severity="critical" if used >= thresholds.timeout_critical else "warning",
        culprits=culprits,
        waiting=waiting,
        summary=words.sentence(summary),
        why=words.sentence(why),
        next="Raise `timeout=` in `init_process_group` or `new_group`, share this work among the "
        "ranks, or do it before the job starts."
        if culprits
        else "Call `rankwatch.watch()` on every rank, and check that all can reach this server.",
        location=situation.ranks[culprits[0]].report.activity.where if culprits else None,
        timeout_at=first_timeout(waits),
        details={"timeout_s": wait.timeout_s},
    )


def _used(situation: Situation, wait: Wait) -> float:
    """A waiter that failed early lost a peer; it did not time out."""
    timeout_s = wait.timeout_s
    if not timeout_s:
        return 0.0
    unheard_s = 0.0 if wait.failed else min(situation.now - wait.confirmed_at, PRESUMED_S)
    return min(1.0, (wait.age_s + unheard_s) / timeout_s)
