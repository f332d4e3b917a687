"""The words of ``timeout_near``."""

from __future__ import annotations

from rankwatch_server.diagnosis import words
from rankwatch_server.diagnosis.findings import Text
from rankwatch_server.diagnosis.situation import Situation
from rankwatch_server.diagnosis.text import activity as doing
from rankwatch_server.diagnosis.waits.graph import (
    Wait,
)


def text(situation: Situation, culprits: list[int], wait: Wait, waiting: list[int]) -> Text:
    timeout, used = f"{words.duration(wait.timeout_s or 0)} timeout", situation.timeout_used(wait)
    spent = (
        f"hit the {timeout}"
        if wait.failed
        else f"{'has' if len(waiting) == 1 else 'have'} used {used:.0%} of the {timeout}"
    )
    waited = f"{words.ranks(waiting)} {spent} waiting in {situation.inside(wait)}"
    if culprits:
        facts = situation.ranks[culprits[0]]
        summary = f"{words.ranks(culprits, 'is', 'are')} {doing.busy(facts)}; {waited}"
        why = f"rank {facts.rank} is not stuck, but the job dies if it is not done in time"
    else:
        summary = waited
        why = (
            f"all that report have entered it, but {words.ranks(wait.unobserved, 'is', 'are')} "
            "not observed, so whether it is a busy rank, a stuck one or the network is not known"
        )
    return Text(
        summary=words.sentence(summary),
        why=words.sentence(why),
        next="Raise `timeout=` in `init_process_group` or `new_group`, share this work among the "
        "ranks, or do it before the job starts."
        if culprits
        else "Call `rankwatch.watch()` on every rank, and check that all can reach this server.",
        location=situation.ranks[culprits[0]].where if culprits else None,
    )
