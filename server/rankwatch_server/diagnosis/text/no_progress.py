"""The words of ``no_progress``."""

from __future__ import annotations

from collections import defaultdict

from rankwatch_server.diagnosis import words
from rankwatch_server.diagnosis.findings import Text
from rankwatch_server.diagnosis.situation import Situation
from rankwatch_server.diagnosis.text import activity as doing
from rankwatch_server.diagnosis.waits.graph import Wait


def text(situation: Situation, stopped_s: float) -> Text:
    alike: dict[str, list[int]] = defaultdict(list)
    for rank in sorted(situation.ranks):
        where = situation.ranks[rank].where
        what, at = doing.describe(situation, rank), words.at(where)
        alike[what if what.endswith(at) else what + at].append(rank)

    def say(what: str) -> str:
        return f"{words.ranks(alike[what], 'is', 'are')} {what}"

    # Ranks that wait say least, and of the others the rarest say most.
    order = sorted(alike, key=lambda x: (situation.state(alike[x][0]) == "waiting", len(alike[x])))
    first = situation.ranks[alike[order[0]][0]]
    spins = situation.state(first.rank) == "busy"
    return Text(
        summary=words.sentence(
            f"nothing has advanced for {words.duration(stopped_s)}: {say(order[0])}"
        ),
        why=words.sentences(
            "the job had been advancing, and has since made no step, batch, collective or I/O",
            words.listing(order, say=say) if order[1:] else None,
            "why is not known" + ": it may be a loop that never ends, or only long work" * spins,
        ),
        next=words.sentences(
            "check whether the code at this line can ever end",
            "if it is meant to take this long, declare it: "
            "`with rankwatch.phase(name, expect_s=…)`",
        ),
        location=first.where,
    )


def timed_out(situation: Situation, wait: Wait) -> Text:
    number = f" #{wait.op.number}" * (wait.op.number > 1)
    how = "timed out" if wait.timed_out else "lost a peer"
    return Text(
        summary=words.sentence(
            f"{words.ranks(sorted(wait.waiters))} {how} in {situation.inside(wait)}{number}"
        ),
        why=words.sentence(
            f"{words.ranks(wait.unobserved)} left no line on it. The rank that never came is "
            "probably among them, but the launcher may have ended others before they could log"
        ),
        next="Give the logs of all nodes, or run again with `rankwatch.watch()`.",
        location=wait.op.site,
    )
