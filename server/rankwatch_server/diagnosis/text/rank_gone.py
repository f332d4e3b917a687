"""The words of ``rank_gone``."""

from __future__ import annotations

from rankwatch.protocol import Error
from rankwatch_server.diagnosis import words
from rankwatch_server.diagnosis.findings import Text
from rankwatch_server.diagnosis.situation import Situation
from rankwatch_server.diagnosis.snapshot import RankFacts
from rankwatch_server.diagnosis.text import activity as doing
from rankwatch_server.diagnosis.text import out_of_step, uneven_loaders
from rankwatch_server.diagnosis.waits.graph import (
    Wait,
)

_STOP_TOGETHER = (
    "Make the decision to stop on all ranks together: `all_reduce` or `broadcast` a flag, then "
    "leave the loop everywhere."
)


def raised(
    situation: Situation, first: RankFacts, error: Error, culprits: list[int], waits: list[Wait]
) -> Text:
    stuck = situation.presence[first.rank] == "live"
    return Text(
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
    )


def _clean_up(situation: Situation, facts: RankFacts) -> str:
    waits = situation.graph.waits_of.get(facts.rank)
    activity = facts.report.activity
    now = doing.busy(facts) if activity.busy else doing.idling(facts)
    now = f"waiting in {waits[0].waiters[facts.rank].name}" if waits else now
    return f"it has not exited: it is still handling the exception, {now}{words.at(activity.where)}"


def left_the_group(
    situation: Situation, first: RankFacts, culprits: list[int], waits: list[Wait]
) -> Text:
    return Text(
        summary=words.sentence(
            f"{words.ranks(culprits)} left early; {situation.they_wait(waits, culprits)}"
        ),
        why=words.sentence(
            f"rank {first.rank} called destroy_process_group{_when(first)}, while its peers had "
            f"more to do. It is now {doing.describe(situation, first.rank)}"
        ),
        next=_STOP_TOGETHER,
        location=first.report.activity.where,
    )


def departed(
    situation: Situation, first: RankFacts, culprits: list[int], waits: list[Wait]
) -> Text:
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
    return Text(
        summary=words.sentence(what + (f"; {aftermath}" if aftermath else "")),
        why=words.sentences(
            why, _earlier(situation, culprits), _last_operation(waits) if ending is None else None
        ),
        next=cure,
        location=location,
    )


def _when(facts: RankFacts) -> str:
    """The last report of a rank that was killed is up to a second old."""
    steps, about = facts.report.steps, "around " if facts.lost_at else "after "
    return f" {about}step {words.count(steps)}" if steps else ""


def _earlier(situation: Situation, culprits: list[int]) -> str | None:
    divergence = situation.divergence
    if divergence is None or not set(divergence.culprits).intersection(culprits):
        return None
    return f"it got there first because {out_of_step.what_happened(divergence)}"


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
