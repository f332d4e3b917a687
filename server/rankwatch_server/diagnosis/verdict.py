"""Runs the rules over a snapshot, and lets a cause mute its symptoms."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass

from rankwatch_server.diagnosis.findings import ADVISORY_KINDS, ENDED_STATES, Finding, RunState
from rankwatch_server.diagnosis.rules import (
    collective_mismatch,
    comm_stalled,
    never_joined,
    not_syncing,
    out_of_step,
    rank_exhausted,
    rank_gone,
    rank_stalled,
    straggler,
    timeout_near,
    uneven_loaders,
)
from rankwatch_server.diagnosis.situation import Memory, Situation
from rankwatch_server.diagnosis.snapshot import Snapshot
from rankwatch_server.diagnosis.text import status
from rankwatch_server.diagnosis.thresholds import Thresholds
from rankwatch_server.diagnosis.timing.lateness import Lateness

Rule = Callable[[Situation], Finding | None]

#: Why a job has stopped. The first that applies is the cause; the rest would be its symptoms.
CAUSES: tuple[Rule, ...] = (
    never_joined.find_conflict,
    rank_gone.find_exception,
    rank_exhausted.find,
    collective_mismatch.find,
    rank_gone.find_departure,
    never_joined.find,
    rank_stalled.find,
    comm_stalled.find,
    timeout_near.find,
)
#: What is wrong with a job that still advances.
ADVISORIES: tuple[Rule, ...] = (
    out_of_step.find,
    uneven_loaders.find,
    straggler.find,
    not_syncing.find,
)


@dataclass
class Verdict:
    state: RunState
    status: str
    #: Live, but not advancing.
    quiet: bool
    findings: list[Finding]
    situation: Situation

    @property
    def memory(self) -> Memory:
        return self.situation.memory


def diagnose(
    snapshot: Snapshot,
    now: float,
    memory: Memory | None = None,
    thresholds: Thresholds | None = None,
    lateness: Lateness | None = None,
) -> Verdict:
    situation = Situation(snapshot, memory or Memory(), thresholds or Thresholds(), lateness, now)
    advisories = [finding for rule in ADVISORIES if (finding := rule(situation))]
    cause = _keep_first_cause(situation, _first_cause(situation))
    if cause is not None and snapshot.recorded:
        cause.timeout_at = None
    state = status.run_state(situation, cause)
    over = state in ENDED_STATES and not snapshot.recorded
    if over or (cause is not None and cause.severity == "critical"):
        advisories = []
    findings = situation.memory.findings = [cause, *advisories] if cause else advisories
    text = cause.summary if cause else status.describe(situation, state)
    return Verdict(state, text, status.is_quiet(situation, state), findings, situation)


def _first_cause(situation: Situation) -> Finding | None:
    for rule in CAUSES:
        if finding := rule(situation):
            return finding
    return None


def _keep_first_cause(situation: Situation, found: Finding | None) -> Finding | None:
    """When a hung job times out or is killed, the wreckage must not replace the reason."""
    held = next((f for f in situation.before.findings if f.kind not in ADVISORY_KINDS), None)
    if held is None:
        return found
    wrecked = [
        facts.error_at or facts.left_at or facts.at
        for facts in situation.ranks.values()
        if situation.states[facts.rank] in ("failed", "gone") or facts.stale
    ]
    if not wrecked:  # that nobody is heard does not show that the hang is over
        return held if not situation.live and situation.who_is("silent") else found
    if found is not None and _supersedes(situation, found, held):
        return found
    over_at, waiting = min(wrecked) + situation.thresholds.survivors_s, set(held.waiting)
    recovered = not situation.graph.waits and any(
        facts.rank in waiting and facts.moved_at > over_at for facts in situation.live
    )
    if recovered and not situation.raised:
        return found
    if (
        situation.live
        and situation.graph.waits
        and not any(w.failed for w in situation.graph.waits)
    ):
        return held
    severity = "critical" if any(wait.failed for wait in situation.graph.waits) else held.severity
    return dataclasses.replace(held, severity=severity, timeout_at=None)


def _supersedes(situation: Situation, found: Finding, held: Finding) -> bool:
    if held.kind == "rank_gone":
        return found.kind in ("rank_gone", "rank_exhausted", "collective_mismatch")
    if found.kind == held.kind:
        return found.culprits == held.culprits and bool(situation.live)
    # The suspect itself has died, and its peers were there to notice.
    died = found.kind == "rank_gone" and (found.details.get("raised") or found.waiting)
    recoverable = held.kind in ("rank_stalled", "timeout_near")
    return bool(died) and recoverable and set(found.culprits) <= set(held.culprits)
