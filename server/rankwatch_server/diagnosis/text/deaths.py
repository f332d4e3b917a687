"""The words of ``rank_gone`` for a rank that vanished, by what a witness found."""

from __future__ import annotations

from typing import NamedTuple

from rankwatch.protocol import Sighting
from rankwatch_server.diagnosis import words
from rankwatch_server.diagnosis.findings import Cause, Text
from rankwatch_server.diagnosis.situation import Situation
from rankwatch_server.diagnosis.snapshot import RankFacts
from rankwatch_server.diagnosis.text import memory
from rankwatch_server.diagnosis.text.collective_mismatch import CURES
from rankwatch_server.diagnosis.text.rank_gone import earlier, headline, when
from rankwatch_server.diagnosis.waits.graph import Wait

CRASHES = {
    "SIGSEGV": "Native code under this line touched memory that is not its own. Check its "
    "arguments, and that its extension was built for this torch and this Python.",
    "SIGABRT": "Native code gave up on purpose. It usually prints why: read the last lines of the "
    "rank's log.",
    "SIGBUS": "A mapped file has shrunk or gone, or `/dev/shm` is full. Check both.",
    "SIGILL": "A library was built for a newer CPU than this host's. Install a build that fits.",
    "SIGFPE": "Native code under this line divided an integer by zero. Look for an empty tensor.",
}


class _Death(NamedTuple):
    cause: Cause | None
    #: Completes "rank 3 …".
    what: str
    why: str
    cure: str


def text(situation: Situation, first: RankFacts, culprits: list[int], waits: list[Wait]) -> Text:
    seen = first.sighting
    was = "was" if len(culprits) == 1 else "were"
    if seen is None or seen.state != "dead":
        death = _unseen(first, was, waits)
    elif seen.signal in CRASHES:
        death = _crashed(first, seen, waits)
    else:
        death = _killed(first, seen, was, from_log=situation.snapshot.from_log)
    return Text(
        summary=headline(situation, f"{words.ranks(culprits)} {death.what}", waits, culprits),
        why=words.sentences(
            f"rank {first.rank}{_process(first)} {death.why}",
            earlier(situation, culprits),
        ),
        next=death.cure,
        location=first.where,
        cause=death.cause,
    )


def _process(facts: RankFacts) -> str:
    parts = [f"pid {facts.pid}"] * bool(facts.pid) + [f"on {facts.host}"] * bool(facts.host)
    return f" ({' '.join(parts)})" if parts else ""


def _unseen(facts: RankFacts, was: str, waits: list[Wait]) -> _Death:
    obstacle = facts.sighting.obstacle if facts.sighting else ""
    op = waits[0].op if waits else None
    sizes = None
    if op is not None and op.site is not None and op.shapes and not op.on_device:
        call = f"{op.name}{words.tensor(op)}{words.at(op.site)}"
        sizes = f"its peers were in {call}; gloo also aborts a rank whose size differs"
    why = words.sentences(
        f"no witness could look: {obstacle or 'none was left on that host'}",
        memory.pressure(facts),
        sizes,
    )
    return _Death(
        None,
        f"{was} probably killed",
        f"vanished{when(facts)}, before any other and without an exception, as after a signal or "
        f"a crash in native code. {why}",
        f"Check `dmesg` on {facts.host} for the out-of-memory killer, and rank {facts.rank}'s log "
        "and exit code for a signal: SIGKILL, SIGSEGV or SIGABRT.",
    )


def _crashed(facts: RankFacts, seen: Sighting, waits: list[Wait]) -> _Death:
    if seen.signal == "SIGABRT" and seen.crashed_in_transport and not facts.uses_device:
        op = waits[0].op if waits else None
        peers = f". Its peers were in {op.name}{words.tensor(op)}{words.at(op.site)}" if op else ""
        return _Death(
            "sizes_differ",
            f"died{words.at(facts.where)}, in a collective whose sizes differ",
            f"was aborted by gloo's own thread{when(facts)}, which is what gloo does to a rank "
            f"that is sent more than it expects{peers}",
            CURES["sizes_differ"],
        )
    inner = seen.frames[-1] if seen.frames and not seen.frames[-1].own else None
    inside = f", inside {inner.function}" if inner else ""
    where = f"{words.at(facts.where)}{inside}"
    if not seen.frames:
        last = f", and was last seen{words.at(facts.where)}" if facts.where else ""
        where = f"{when(facts)}. It left no stack{last}"
    else:
        where += f",{when(facts)}" if when(facts) else ""
    return _Death(
        "crashed",
        f"crashed with {seen.signal}{words.at(facts.where) * bool(seen.frames)}",
        f"died of {seen.signal}{where}",
        CRASHES[seen.signal],
    )


def _killed(facts: RankFacts, seen: Sighting, was: str, *, from_log: bool) -> _Death:
    if seen.out_of_memory:
        proof = (
            "Slurm has logged that"
            if from_log
            else "the kernel's count of such kills rose as it went"
        )
        why = words.sentences(proof, memory.use(facts))
        return _Death(
            "out_of_memory",
            f"{was} killed for lack of memory",
            f"was ended by the out-of-memory killer{when(facts)}. {why}",
            memory.CURE,
        )
    by = f" by {seen.signal}" if seen.signal else ""
    # A userspace killer, such as Slurm's or systemd's, leaves the kernel's count alone.
    pressure = memory.pressure(facts) if seen.signal in ("", "SIGKILL") else None
    proof = "the kernel has counted no kill for memory"
    if from_log:
        proof = "the log does not say by whom; a SIGKILL is most often for lack of memory"
    why = words.sentences(proof, pressure)
    return _Death(
        "killed",
        f"{was} killed{by}{', probably for memory' if pressure else ''}",
        f"was killed{by or ' by a signal'}{when(facts)}, before any other and without an "
        f"exception. {why}",
        memory.CURE
        if pressure
        else "Find who sent the signal: the scheduler's record of this job shows a pre-emption or "
        "a limit, and the launcher's log gives the rank's exit code.",
    )
