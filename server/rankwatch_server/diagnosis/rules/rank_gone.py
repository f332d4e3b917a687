"""A rank raised, was killed or exited while its peers need it. The first to go is the culprit."""

from __future__ import annotations

from rankwatch_server.diagnosis import words
from rankwatch_server.diagnosis.findings import Finding
from rankwatch_server.diagnosis.rules import uneven_loaders
from rankwatch_server.diagnosis.situation import Situation
from rankwatch_server.diagnosis.snapshot import RankFacts
from rankwatch_server.diagnosis.text import activity as doing
from rankwatch_server.diagnosis.waits.graph import Wait, first_timeout, waiters_of

#: A launcher ends the other ranks within this long of the first one's death.
LAUNCHER_S = 5.0
#: A socket can close this long after its process's peers have noticed the death.
CLOSING_S = 1.0

_STOP_TOGETHER = (
    "Make the decision to stop on all ranks together: `all_reduce` or `broadcast` a flag, then "
    "leave the loop everywhere."
)


def find_exception(situation: Situation) -> Finding | None:
    raised = [
        (facts, error)
        for facts in situation.raised
        if (error := facts.report.error) and error.cause == "own" and _is_fatal(situation, facts)
    ]
    if not raised or is_cancelled(situation):
        return None
    first, error = min(raised, key=lambda each: (not each[1].fatal, each[0].error_at or 0.0))
    culprits = sorted(f.rank for f, e in raised if (e.type, e.site) == (error.type, error.site))
    stuck = situation.presence[first.rank] == "live"
    waits = situation.graph.behind(culprits) or situation.graph.waits
    return Finding(
        kind="rank_gone",
        severity="critical",
        culprits=culprits,
        waiting=waiters_of(waits, but=culprits),
        summary=words.sentence(f"{words.ranks(culprits)} raised {doing.exception(error)}"),
        why=words.sentences(
            f"rank {first.rank} raised it{words.at(error.site)}{_when(first)}",
            _clean_up(situation, first) if stuck else None,
            _aftermath(situation, waits, culprits),
        ),
        next=words.sentences(
            f"its data ran out. {uneven_loaders.cure(first)}"
            if error.type == "StopIteration"
            else f"fix the {error.type}{words.at(error.site)}",
            "keep collectives and unbounded waits out of clean-up code"
            if stuck
            else f"the full traceback is in rank {first.rank}'s log",
            "errors on the other ranks are only its echo"
            if len(culprits) < len(situation.ranks)
            else None,
        ),
        location=error.site,
        timeout_at=first_timeout(waits),
        details={"raised": error.type, "message": error.message},
    )


def _is_fatal(situation: Situation, facts: RankFacts) -> bool:
    """A caught exception counts only once its handler is plainly going nowhere."""
    error, graph = facts.report.error, situation.graph
    if error is None or situation.presence[facts.rank] not in ("live", "ended"):
        return error is not None and error.fatal
    if facts.report.ending is not None:
        return True
    blocked = any(map(situation.is_blocked, graph.waits_of.get(facts.rank, ())))
    if not blocked and facts.report.quiet_s < situation.thresholds.blocked_s:
        return False
    if error.fatal:
        return True
    if facts.rank in graph.waits_of:
        return graph.waits_of[facts.rank][0].mixed or facts.rank in graph.holding
    activity = facts.report.activity
    patience_s = (
        situation.thresholds.blocked_s if activity.doing == "closing" else situation.stall_s()
    )
    return (
        facts.rank in graph.holding
        and activity.idle_s >= patience_s
        and activity.doing != "debugger"
        and not situation.is_expected(facts)
    )


def _clean_up(situation: Situation, facts: RankFacts) -> str:
    waits = situation.graph.waits_of.get(facts.rank)
    activity = facts.report.activity
    now = doing.busy(facts) if activity.busy else doing.idling(facts)
    now = f"waiting in {waits[0].waiters[facts.rank].name}" if waits else now
    return f"it has not exited: it is still handling the exception, {now}{words.at(activity.where)}"


def is_cancelled(situation: Situation) -> bool:
    """Ctrl-C reaches every rank, although some may be too deep in C code to notice."""
    errors = [(f.error_at or 0.0, f.report.error) for f in situation.raised if f.report.error]
    interrupted = [at for at, error in errors if error.cause == "interrupt"]
    if len(interrupted) < min(2, len(situation.ranks)) or not interrupted:
        return False
    return not any(
        error.cause == "own" and at < min(interrupted) - CLOSING_S for at, error in errors
    )


def find_departure(situation: Situation) -> Finding | None:
    if not (situation.departed or situation.graph.roots) or is_cancelled(situation):
        return None
    return _exited(situation) or _left_the_group(situation)


def _left_the_group(situation: Situation) -> Finding | None:
    graph = situation.graph
    culprits = [
        rank
        for rank in graph.roots
        if any(
            situation.ranks[rank].has_destroyed(wait.op.group) and situation.is_blocked(wait)
            for wait in graph.holding[rank]
        )
    ]
    if not culprits:
        return None
    first, waits = situation.ranks[culprits[0]], graph.behind(culprits)
    if situation.now - waits[0].since < situation.thresholds.survivors_s:
        return None
    return Finding(
        kind="rank_gone",
        severity="critical",
        culprits=culprits,
        waiting=waiters_of(waits, but=culprits),
        summary=words.sentence(
            f"{words.ranks(culprits)} left early; {situation.they_wait(waits, culprits)}"
        ),
        why=words.sentence(
            f"rank {first.rank} called destroy_process_group{_when(first)}, while its peers had "
            f"more to do. It is now {doing.describe(situation, first.rank)}"
        ),
        next=_STOP_TOGETHER,
        location=first.report.activity.where,
        timeout_at=first_timeout(waits),
    )


def _exited(situation: Situation) -> Finding | None:
    victims = [facts for facts in (*situation.raised, *situation.departed) if facts.lost_a_peer]
    noticed_at = min((facts.error_at or facts.at for facts in victims), default=float("inf"))
    # A rank that its peers timed out on was alive until then, whatever became of it afterwards.
    timed_out = any(wait.timed_out for wait in situation.graph.waits)
    leavers = [
        facts
        for facts in situation.departed
        if not facts.lost_a_peer
        and (_left_at(facts) if timed_out else facts.at - CLOSING_S) < noticed_at
        and (situation.state(facts.rank) != "finished" or _held_up(situation, facts))
    ]
    if not leavers:
        return None
    first = leavers[0]
    # Peers that are blocked in native code notice their own Ctrl-C only once this rank is gone.
    unnoticed = first.report.error is not None and not victims and bool(situation.live)
    patience_s = situation.stall_s() if unnoticed else situation.thresholds.survivors_s
    if situation.now - _left_at(first) < patience_s:
        return None
    culprits = [facts for facts in leavers if _went_together(first, facts)]
    numbers = sorted(facts.rank for facts in culprits)
    waits = [wait for wait in situation.graph.behind(numbers) if situation.is_blocked(wait)]
    if first.report.ending is None and not waits:
        waits = [w for w in situation.graph.waits if w.failed]
    blamed = set(numbers)
    followed = any(
        facts.rank not in blamed and _left_at(facts) - _left_at(first) < LAUNCHER_S
        for facts in situation.who_is("lost")
    )
    if first.report.ending is None and not waits and not victims and _outlived(situation, first):
        return None
    lone = len(culprits) == 1 or first.report.ending is not None
    if not waits and not victims and not (lone and followed):
        return None
    return _departure(situation, first, numbers, waits)


def _outlived(situation: Situation, lost: RankFacts) -> bool:
    """Its peers went on for longer than they could have without it, so only its link broke."""
    without_it = _left_at(lost) + CLOSING_S + 2 * situation.step_s
    return any(facts.moved_at > without_it for facts in situation.ranks.values())


def _left_at(facts: RankFacts) -> float:
    return facts.left_at or facts.at


def _held_up(situation: Situation, facts: RankFacts) -> bool:
    return any(situation.is_blocked(w) for w in situation.graph.holding.get(facts.rank, ()))


def _went_together(first: RankFacts, other: RankFacts) -> bool:
    """Sockets close in no telling order. But when one does, the server asks the other ranks for a
    report, and a rank that could answer had not been signalled yet."""
    if first.report.ending is None:
        return (
            other.report.ending is None
            and other.at <= _left_at(first)
            and _left_at(other) - _left_at(first) < CLOSING_S
        )
    return other.report.ending is not None and (other.report.ending, other.report.error) == (
        first.report.ending,
        first.report.error,
    )


def _departure(
    situation: Situation, first: RankFacts, culprits: list[int], waits: list[Wait]
) -> Finding:
    ending, error, rank = first.report.ending, first.report.error, first.rank
    if ending is None:
        what = f"{words.ranks(culprits, 'was', 'were')} probably killed"
        location = first.report.activity.where
        why = (
            f"rank {rank} (pid {first.pid} on {first.host}) vanished{_when(first)}, before any "
            "other and without an exception, as after a signal or a crash in native code"
        )
        cure = (
            f"Check `dmesg` on {first.host} for the out-of-memory killer, and rank {rank}'s log "
            "and exit code for a signal: SIGKILL, SIGSEGV or SIGABRT."
        )
    elif error is not None:
        what, location = words.ranks(culprits, "was", "were") + " interrupted", error.site
        why = f"rank {rank} alone got a SIGINT{words.at(location)}{_when(first)}"
        cure = "Find what sent the signal. To stop a job, signal its launcher or all of its ranks."
    else:
        how = f"with code {ending.code}" if ending.code else "early"
        what = f"{words.ranks(culprits)} exited {how}"
        location = ending.site
        if ending.code_is_unknown:
            way = f"raised SystemExit{words.at(location)}"
        elif location or ending.code:
            way = f"called exit({ending.code}){words.at(location)}"
        else:
            way = "ended without an error"
        why = f"rank {rank} {way}{_when(first)}, while its peers had more to do"
        cure = _STOP_TOGETHER
        if ending.code or ending.code_is_unknown:
            cure = f"Read rank {rank}'s log for why it gave up. {cure}"
    aftermath = _aftermath(situation, waits, culprits)
    return Finding(
        kind="rank_gone",
        severity="critical",
        culprits=culprits,
        waiting=waiters_of(waits, but=culprits),
        summary=words.sentence(what + (f"; {aftermath}" if aftermath else "")),
        why=words.sentences(
            why, _earlier(situation, culprits), _last_operation(waits) if ending is None else None
        ),
        next=cure,
        location=location,
        timeout_at=first_timeout(waits),
        details={"order": [facts.rank for facts in situation.departed[:64]]},
    )


def _when(facts: RankFacts) -> str:
    """The last report of a rank that was killed is up to a second old."""
    steps, about = facts.report.steps, "around " if facts.lost_at else "after "
    return f" {about}step {words.count(steps)}" if steps else ""


def _earlier(situation: Situation, culprits: list[int]) -> str | None:
    divergence = situation.memory.divergence
    if divergence is None or not set(divergence.culprits).intersection(culprits):
        return None
    return f"it got there first because {divergence.details['what']}"


def _last_operation(waits: list[Wait]) -> str | None:
    op = waits[0].op if waits else None
    if op is None or op.site is None or not op.shapes or op.on_device:
        return None
    call = f"{op.name}{words.tensor(op)}{words.at(op.site)}"
    return f"its peers were in {call}; gloo also aborts a rank whose size differs"


def _aftermath(situation: Situation, waits: list[Wait], culprits: list[int]) -> str:
    if waiting := situation.they_wait(waits, culprits):
        return waiting
    blamed = set(culprits)
    ended = [
        f.rank
        for f in situation.departed
        if f.rank not in blamed and situation.state(f.rank) != "finished"
    ]
    return f"{words.ranks(ended)} went down after {words.them(culprits)}" if ended else ""
