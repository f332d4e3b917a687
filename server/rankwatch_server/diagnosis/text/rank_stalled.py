"""The words of ``rank_stalled``."""

from __future__ import annotations

from collections import defaultdict

from rankwatch_server.diagnosis import words
from rankwatch_server.diagnosis.findings import Text, related
from rankwatch_server.diagnosis.situation import Situation
from rankwatch_server.diagnosis.snapshot import RankFacts
from rankwatch_server.diagnosis.text import activity as doing
from rankwatch_server.diagnosis.text.stalls import EXPECTED, Stall, explain
from rankwatch_server.diagnosis.waits import silence
from rankwatch_server.diagnosis.waits.graph import Wait


def spokesman(situation: Situation, culprits: list[int]) -> RankFacts:
    """The culprit that is explained in full."""
    return situation.ranks[
        min(set(culprits).difference(_dumpless(situation, culprits)) or culprits)
    ]


def _dumpless(situation: Situation, culprits: list[int]) -> list[int]:
    return [r for r in culprits if situation.snapshot.recorded and situation.state(r) == "silent"]


def awaited(
    situation: Situation, culprits: list[int], waits: list[Wait], silent: silence.Silence
) -> Text:
    facts, dumpless = spokesman(situation, culprits), _dumpless(situation, culprits)
    unsure = None
    if dumpless and facts.rank not in dumpless:
        unsure = f"{words.ranks(dumpless)} left no dump, and may be at fault too or only waiting"
    alike: dict[str, list[int]] = defaultdict(list)
    for rank in culprits:
        alike[doing.stuck(situation, situation.ranks[rank])].append(rank)
    summary = f"{_who_does_what(alike)}; {situation.they_wait(waits, culprits)}"
    notes = unsure, _silence(silent), _chain(situation, waits)
    return _text(explain(situation, facts), summary, *notes)


def frozen(situation: Situation, culprits: list[int], waits: list[Wait]) -> Text:
    facts = situation.ranks[culprits[0]]
    is_busy = situation.state(facts.rank) == "busy"
    what = doing.busy(facts) if is_busy else doing.stuck(situation, facts)
    who = words.ranks(culprits, "has been", "have been")
    parts = (
        f"{who} {what} for {words.duration(situation.now - facts.at)}",
        situation.they_wait(waits, culprits),
    )
    return _text(explain(situation, facts), "; ".join(filter(None, parts)))


def cannot_exit(situation: Situation, culprits: list[int]) -> Text:
    facts = situation.ranks[culprits[0]]
    thread = doing.threads_that_block_exit(facts)[0]
    summary = (
        f"the script has ended, but the thread {thread.name} keeps {words.ranks(culprits)} alive"
    )
    return _text(explain(situation, facts), summary)


def behind_silence(situation: Situation, idle: list[RankFacts], silent: silence.Silence) -> Text:
    culprits = [facts.rank for facts in idle]
    alike: dict[str, list[int]] = defaultdict(list)
    for facts in idle:
        alike[doing.idling(facts)].append(facts.rank)
    they = words.ranks(silent.waiting, "has", "have")
    summary = (
        f"{_who_does_what(alike)}; {they} fallen silent, "
        f"{'' if silent.is_proven else 'probably '}waiting for {words.them(culprits)}"
    )
    return _text(explain(situation, idle[0]), summary, _silence(silent))


def rarest(situation: Situation) -> RankFacts:
    return situation.ranks[min(_by_idling(situation).values(), key=len)[0]]


def _by_idling(situation: Situation) -> dict[str, list[int]]:
    alike: dict[str, list[int]] = defaultdict(list)
    for facts in situation.live:
        alike[doing.idling(facts) + words.at(facts.report.activity.where)].append(facts.rank)
    return alike


def everyone_idle(situation: Situation, odd: RankFacts) -> Text:
    stall = explain(situation, odd)
    if situation.hides_collectives():
        summary = f"every rank is idle: {_who_does_what(_by_idling(situation))}"
        unknown = "their collectives are not observed, so some may be waiting for the others"
        return _text(stall._replace(cure=doing.MARK_BY_HAND), summary, unknown)
    summary = f"every rank is idle outside any collective: {_who_does_what(_by_idling(situation))}"
    if stall.is_proven:
        return _text(stall, summary, "no rank waits for another, so no timeout will end this")
    return _text(
        stall if EXPECTED in stall.cure else stall._replace(cure=f"{stall.cure} {EXPECTED}"),
        summary,
        "no rank waits for another, so no timeout will end this. Suspect something that they "
        "share, such as storage or a service",
    )


def _silence(silent: silence.Silence) -> str | None:
    if not silent.waiting:
        return None
    when = "had issued more collectives" if silent.is_proven else "advanced until then"
    return (
        f"{words.ranks(silent.waiting)} {when}, and went silent. A rank does so when it waits in a "
        "kernel's launch, which can hold the GIL"
    )


def _who_does_what(alike: dict[str, list[int]]) -> str:
    return words.listing(
        alike, 2, say=lambda what: f"{words.ranks(alike[what], 'is', 'are')} {what}"
    )


def _text(stall: Stall, summary: str, *more: str | None) -> Text:
    return Text(
        summary=words.sentence(summary),
        why=words.sentences(stall.why, *more),
        next=stall.cure,
        location=stall.location,
        cause=stall.cause,
        related=related(stall.location, holder=stall.holder),
    )


def _chain(situation: Situation, waits: list[Wait]) -> str | None:
    if len(waits) < 2:
        return None

    def say(wait: Wait) -> str:
        waiting = words.ranks(sorted(wait.waiters), "waits", "wait")
        return f"{waiting} for {words.ranks(wait.missing)} in {situation.inside(wait)}"

    return words.listing(sorted(waits, key=lambda each: -len(each.waiters))[:64], 3, say=say)
