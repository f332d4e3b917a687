"""The words of ``rank_gone`` for a rank that raised, or whose loader's worker died."""

from __future__ import annotations

from rankwatch.protocol import Error
from rankwatch_server.diagnosis import words
from rankwatch_server.diagnosis.findings import Text, related
from rankwatch_server.diagnosis.situation import Situation
from rankwatch_server.diagnosis.snapshot import RankFacts
from rankwatch_server.diagnosis.text import activity as doing
from rankwatch_server.diagnosis.text import memory, uneven_loaders
from rankwatch_server.diagnosis.text.rank_gone import aftermath, headline, when
from rankwatch_server.diagnosis.waits.graph import Wait

MAX_QUOTED = 400


def text(
    situation: Situation, first: RankFacts, error: Error, culprits: list[int], waits: list[Wait]
) -> Text:
    if error.worker_died_of:
        return _worker_died(situation, first, error, culprits, waits)
    stuck, origin = situation.presence[first.rank] == "live", error.origin
    who = f"rank {first.rank}" + (f"'s {error.worker}" if error.worker else "")
    return Text(
        summary=words.sentence(f"{words.ranks(culprits)} raised {doing.exception(error)}"),
        why=words.sentences(
            f"{who} raised it{words.at(error.site)}{when(first)}",
            _in_full(error),
            f"it began as {doing.exception(origin)}{words.at(origin.site)}" if origin else None,
            _clean_up(situation, first) if stuck else None,
            aftermath(situation, waits, culprits),
        ),
        next=words.sentences(
            _cure(first, error),
            "keep collectives and unbounded waits out of clean-up code"
            if stuck
            else f"the full traceback is in rank {first.rank}'s log",
            "errors on the other ranks are only its echo"
            if len(culprits) < len(situation.ranks)
            else None,
        ),
        location=error.site,
        cause="exception",
        related=related(error.site, origin=origin.site if origin else None),
    )


def _in_full(error: Error) -> str | None:
    """What the headline has no room for."""
    whole = " ".join(error.message.split())
    if whole in doing.exception(error) or "Traceback (most recent call last):" in whole:
        return None
    if len(whole) > MAX_QUOTED:
        whole = f"{whole[: MAX_QUOTED * 2 // 3]} … {whole[-MAX_QUOTED // 3 :]}"
    return f"in full: {whole}"


def _cure(facts: RankFacts, error: Error) -> str:
    if error.type == "StopIteration":
        return f"its data ran out. {uneven_loaders.cure(facts, facts.current_pass())}"
    if error.type == "OutOfMemoryError":
        return (
            "make this step need less of the GPU's memory: lower the batch size, cap the length "
            "of a sample, or checkpoint activations"
        )
    if error.type == "MemoryError":
        return memory.CURE
    return f"fix the {error.type}{words.at(error.site)}"


def _clean_up(situation: Situation, facts: RankFacts) -> str:
    waits = situation.graph.waits_of.get(facts.rank)
    activity = facts.report.activity
    now = doing.busy(facts) if activity.busy else doing.idling(facts)
    now = f"waiting in {waits[0].waiters[facts.rank].name}" if waits else now
    return f"it has not exited: it is still handling the exception, {now}{words.at(activity.where)}"


def _worker_died(
    situation: Situation, first: RankFacts, error: Error, culprits: list[int], waits: list[Wait]
) -> Text:
    signal, cure, use = error.worker_died_of, memory.CURE, memory.use(first)
    how, why = f"was killed by {signal}", None
    if error.out_of_memory:
        how, why = "was killed for lack of memory", "the kernel's count of such kills rose with it"
    elif signal == "SIGBUS":
        why, use = "that is what a full `/dev/shm` does to a worker", memory.shared_use(first)
        cure = memory.SHM_CURE
    elif signal in ("SIGKILL", "exit"):
        how = how if signal == "SIGKILL" else "exited unexpectedly"
        why = "the usual reason is lack of memory, but the kernel has counted no such kill"
        cure = f"See whether the scheduler or a watchdog ended it for its memory. {cure}"
    else:
        use = None
        cure = "Run with `num_workers=0`: the rank then dies itself, and its alert gives the line."
    loader = first.current_pass()
    of = f" of the loader{words.at(loader.site)} ({loader.dataset})" if loader else ""
    return Text(
        summary=headline(
            situation, f"a loader worker of {words.ranks(culprits)} {how}", waits, culprits
        ),
        why=words.sentences(
            f"a worker{of} {how}{when(first)}, so rank {first.rank} raised where it stood",
            why,
            use,
        ),
        next=cure,
        location=loader.site if loader else None,
        cause="worker_killed",
    )
