"""The words of ``rank_gone`` for a rank that left by itself, and those that its causes share."""

from __future__ import annotations

from rankwatch_server.diagnosis import words
from rankwatch_server.diagnosis.findings import Cause, Text
from rankwatch_server.diagnosis.situation import Situation
from rankwatch_server.diagnosis.snapshot import RankFacts
from rankwatch_server.diagnosis.text import activity as doing
from rankwatch_server.diagnosis.text import out_of_step
from rankwatch_server.diagnosis.waits.graph import Wait

_STOP_TOGETHER = (
    "Make the decision to stop on all ranks together: `all_reduce` or `broadcast` a flag, then "
    "leave the loop everywhere."
)


def left_the_group(
    situation: Situation, first: RankFacts, culprits: list[int], waits: list[Wait]
) -> Text:
    return Text(
        summary=words.sentence(
            f"{words.ranks(culprits)} left early; {situation.they_wait(waits, culprits)}"
        ),
        why=words.sentence(
            f"rank {first.rank} called destroy_process_group{when(first)}, while its peers had "
            f"more to do. It is now {doing.describe(situation, first.rank)}"
        ),
        next=_STOP_TOGETHER,
        location=first.report.activity.where,
        cause="exited",
    )


def departed(
    situation: Situation, first: RankFacts, culprits: list[int], waits: list[Wait]
) -> Text:
    ending, error, rank = first.report.ending, first.report.error, first.rank
    assert ending is not None
    cause: Cause = "exited" if error is None else "interrupted"
    if error is not None:
        what, location = words.ranks(culprits, "was", "were") + " interrupted", error.site
        why = f"rank {rank} alone got a SIGINT{words.at(location)}{when(first)}"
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
        why = f"rank {rank} {way}{when(first)}, while its peers had more to do"
        cure = _STOP_TOGETHER
        if ending.code or ending.code_is_unknown:
            cure = f"Read rank {rank}'s log for why it gave up. {cure}"
    return Text(
        summary=headline(situation, what, waits, culprits),
        why=words.sentences(why, earlier(situation, culprits)),
        next=cure,
        location=location,
        cause=cause,
    )


def headline(situation: Situation, what: str, waits: list[Wait], culprits: list[int]) -> str:
    return words.sentence("; ".join(filter(None, (what, aftermath(situation, waits, culprits)))))


def when(facts: RankFacts) -> str:
    """The last report of a rank that was killed is up to a second old."""
    steps, about = facts.report.steps, "some time after " if facts.lost_at else "after "
    return f" {about}step {words.count(steps)}" if steps else ""


def earlier(situation: Situation, culprits: list[int]) -> str | None:
    divergence = situation.divergence
    if divergence is None or not set(divergence.culprits).intersection(culprits):
        return None
    return f"it got there first because {out_of_step.what_happened(divergence)}"


def aftermath(situation: Situation, waits: list[Wait], culprits: list[int]) -> str:
    if waiting := situation.they_wait(waits, culprits):
        return waiting
    blamed = set(culprits)
    ended = [
        f.rank
        for f in situation.departed
        if f.rank not in blamed and situation.state(f.rank) != "finished"
    ]
    return f"{words.ranks(ended)} went down after {words.them(culprits)}" if ended else ""
