"""A run's state, and the sentence that describes it when no alert does."""

from __future__ import annotations

from rankwatch_server.diagnosis import words
from rankwatch_server.diagnosis.findings import ENDED_STATES, Finding, RunState
from rankwatch_server.diagnosis.rules.rank_gone import is_cancelled
from rankwatch_server.diagnosis.situation import Situation
from rankwatch_server.diagnosis.text import activity
from rankwatch_server.diagnosis.waits.graph import waiters_of

_SIGNAL_EXIT_CODES = (130, 143)


def run_state(situation: Situation, cause: Finding | None) -> RunState:
    if situation.snapshot.recorded or situation.snapshot.exported:
        return "failed" if cause else "stopped"
    if situation.ranks and not situation.live and not situation.who_is("silent"):
        ended = _ended_state(situation, cause)
        if ended is not None:
            return ended
    if cause is not None and cause.severity == "critical":
        return "blocked"
    reports = (facts.report for facts in situation.ranks.values())
    begun = any(each.steps or each.batches or any(each.lanes.values()) for each in reports)
    return "running" if begun else "starting"


def _ended_state(situation: Situation, cause: Finding | None) -> RunState | None:
    """None while last reports, or a reconnection, may still come."""
    ended = situation.who_is("ended")
    clean = set(situation.states.values()) == {"finished"} and not situation.graph.waits
    if len(ended) == len(situation.ranks) and clean:
        return "finished"
    if cause is not None:
        return "failed"
    last = max((facts.left_at or 0.0 for facts in situation.departed), default=0.0)
    if situation.now - last <= situation.thresholds.survivors_s:
        return None
    if is_cancelled(situation):
        return "stopped"
    codes = {facts.report.ending.code for facts in ended if facts.report.ending}
    if codes.difference((0, *_SIGNAL_EXIT_CODES)) or any(f.report.error for f in ended):
        return "failed"
    # Ranks that fell out of contact earlier must have kept up, or these could not have finished.
    return "finished" if codes == {0} and situation.departed[-1].report.ending else "stopped"


def is_quiet(situation: Situation, state: RunState) -> bool:
    return state not in ENDED_STATES and "running" not in situation.states.values()


def describe(situation: Situation, state: RunState) -> str:
    if state in ENDED_STATES:
        return words.sentence(_ending(situation, state))
    if len(situation.live) == len(situation.ranks):
        return words.sentence(_activity(situation, state))
    absent = sorted(facts.rank for facts in situation.who_is("lost", "silent", "unobserved"))
    unheard = absent and situation.live and words.ranks(absent, "is", "are") + " out of contact"
    return words.sentences(_activity(situation, state), unheard or None)


def _ending(situation: Situation, state: RunState) -> str:
    if situation.snapshot.recorded:
        unfinished = "operations are unfinished, but the dumps do not show why"
        return unfinished if situation.graph.waits else "no rank waits for another in these dumps"
    ranks = situation.ranks.values()
    steps = max(facts.report.steps for facts in ranks)
    after = f" after {words.count(steps, 'step')}" if steps else ""
    if situation.snapshot.exported:
        return f"exported{after}, before it had ended"
    if state == "finished":
        return f"finished{after}"
    if state == "failed":
        first = next(f for f in situation.departed if situation.state(f.rank) == "failed")
        return f"rank {first.rank} {activity.describe(situation, first.rank)}{after}"
    if any(facts.stale for facts in ranks):
        return "the server lost track of the ranks, so how the job ended is not known"
    if any(facts.report.error for facts in ranks):
        return f"interrupted{after}; no rank is to blame"
    return f"every rank went at once{after}, as when a job is cancelled; no rank is to blame"


def _activity(situation: Situation, state: RunState) -> str:
    graph, snapshot = situation.graph, situation.snapshot
    if not situation.ranks:
        return "waiting for the first report"
    if not situation.live:
        heard_at = max(facts.at for facts in situation.ranks.values())
        return f"no rank has reported for {words.duration(situation.now - heard_at)}"
    if state == "starting" and len(situation.ranks) < snapshot.world_size:
        return f"starting: {len(situation.ranks)} of {snapshot.world_size} ranks have reported"
    if graph.roots:
        root = next((r for r in graph.roots if situation.state(r) == "busy"), graph.roots[0])
        waiting = words.ranks(waiters_of(graph.behind(graph.roots)), "waits", "wait")
        which = "" if len(graph.roots) == 1 else f"rank {root} is "
        link = "," if len(graph.roots) == 1 else ";"
        what = activity.describe(situation, root)
        return f"{waiting} for {words.ranks(graph.roots)}{link} {which}{what}"
    if not is_quiet(situation, state):
        return "starting" if state == "starting" else _advancing(situation)
    moved_at = max(facts.moved_at for facts in situation.ranks.values())
    stopped = f"nothing has advanced for {words.duration(situation.now - moved_at)}"
    if graph.waits:
        wait = graph.waits[0]
        if wait.is_connecting and not wait.unobserved:
            return (
                f"{words.ranks(sorted(wait.waiters), 'has', 'have')} been setting up a "
                f"communicator in {situation.inside(wait)} for {words.duration(wait.age_s)}, "
                "which can take minutes"
            )
        waiting = words.ranks(sorted(wait.waiters), "waits", "wait")
        unseen = words.ranks(wait.unobserved, "is", "are") if wait.unobserved else ""
        return f"{stopped}: {waiting} in {situation.inside(wait)}" + (
            f", and {unseen} not observed" if unseen else ""
        )
    first = next((f for f in situation.live if f.report.activity.busy), situation.live[0])
    text = activity.describe(situation, first.rank)
    alike = [f.rank for f in situation.live if activity.describe(situation, f.rank) == text]
    return f"{stopped}: {words.ranks(alike, 'is', 'are')} {text}"


def _advancing(situation: Situation) -> str:
    running = [rank for rank, state in situation.states.items() if state == "running"]
    world_size = situation.snapshot.world_size
    if len(running) == world_size > 1:
        return f"all {words.count(world_size)} ranks are advancing"
    unseen = world_size - len(situation.ranks)
    tail = f"; {words.count(unseen, 'rank is', 'ranks are')} not observed" if unseen else ""
    return words.ranks(running, "is advancing", "are advancing") + tail
