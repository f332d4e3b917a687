"""The words of ``rank_stalled``."""

from __future__ import annotations

from collections import defaultdict

from rankwatch.protocol import Doing, Frame
from rankwatch_server.diagnosis import words
from rankwatch_server.diagnosis.findings import Text
from rankwatch_server.diagnosis.situation import Situation
from rankwatch_server.diagnosis.snapshot import RankFacts
from rankwatch_server.diagnosis.text import activity as doing
from rankwatch_server.diagnosis.waits import silence
from rankwatch_server.diagnosis.waits.graph import (
    Wait,
)

_CURES: dict[Doing, str] = {
    "loader": "Look for a hung read, mount or lock in the dataset's code. `DataLoader(timeout=…)` "
    "turns this wait into an error, and `num_workers=0` shows whether the workers are to blame.",
    "lock": "Find what should release it or fill the queue: the rank's other threads are in the "
    "stacks. Give the wait a timeout.",
    "thread": "Find the other thread in the rank's stacks, and give `join()` a timeout.",
    "child": "The child process is idle too. Inspect it, and give the wait a timeout.",
    "pool": "Its workers are idle too: one may have died. Give the wait a timeout.",
    "debugger": "Continue or quit the debugger, and remove the breakpoint. To debug one rank, use "
    "`torch.distributed.breakpoint()`.",
    "input": "Nobody is at this rank's keyboard: remove the prompt, or answer it with a flag.",
    "io": "Check the file system or service that this line talks to, and give the call a timeout.",
    "device": "Check this rank's GPU with `nvidia-smi`, and `dmesg` for Xid errors. With "
    "`CUDA_LAUNCH_BLOCKING=1`, the stack shows the kernel that hangs.",
    "closing": "Have all ranks finish their collectives before any of them shuts down.",
}
_EXPECTED = "If the wait is intended, declare it: `with rankwatch.phase(name, expect_s=…)`."
_SPINS = "it has not left that line, as when it waits for its GPU or is in one long native call"
_GENERAL_CURE = f"Check what this line is waiting for, and whether it can ever happen. {_EXPECTED}"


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
    why, cure, location = _explain(situation, facts)
    return Text(
        summary=words.sentence(f"{_who_does_what(alike)}; {situation.they_wait(waits, culprits)}"),
        why=words.sentences(why, unsure, _silence(silent), _chain(situation, waits)),
        next=cure,
        location=location,
    )


def behind_silence(situation: Situation, idle: list[RankFacts], silent: silence.Silence) -> Text:
    culprits = [facts.rank for facts in idle]
    alike: dict[str, list[int]] = defaultdict(list)
    for facts in idle:
        alike[doing.idling(facts)].append(facts.rank)
    why, cure, location = _explain(situation, idle[0])
    they = words.ranks(silent.waiting, "has", "have")
    return Text(
        summary=words.sentence(
            f"{_who_does_what(alike)}; {they} fallen silent, "
            f"{'' if silent.is_proven else 'probably '}waiting for {words.them(culprits)}"
        ),
        why=words.sentences(why, _silence(silent)),
        next=cure,
        location=location,
    )


def rarest(situation: Situation) -> RankFacts:
    return situation.ranks[min(_by_idling(situation).values(), key=len)[0]]


def _by_idling(situation: Situation) -> dict[str, list[int]]:
    alike: dict[str, list[int]] = defaultdict(list)
    for facts in situation.live:
        alike[doing.idling(facts) + words.at(facts.report.activity.where)].append(facts.rank)
    return alike


def everyone_idle(situation: Situation, odd: RankFacts) -> Text:
    why, cure, location = _explain(situation, odd)
    alike = _by_idling(situation)
    return Text(
        summary=words.sentence(
            f"every rank is idle outside any collective: {_who_does_what(alike)}"
        ),
        why=words.sentences(
            why,
            "no rank waits for another, so no timeout will end this. Suspect something that they "
            "share, such as storage or a service",
        ),
        next=cure if _EXPECTED in cure else f"{cure} {_EXPECTED}",
        location=location,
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


def _explain(situation: Situation, facts: RankFacts) -> tuple[str, str, Frame | None]:
    rank, activity, phase = facts.rank, facts.report.activity, facts.report.phase
    if rank in situation.graph.devices.stopped:
        return _explain_device(situation, facts)
    if situation.snapshot.recorded:
        return _explain_record(situation, facts)
    if situation.state(rank) == "silent":
        why = (
            f"rank {rank} has sent nothing for {words.duration(situation.now - facts.at)}, but its "
            "connection is open: its process is stopped, native code holds the GIL, or its host "
            f"is down. It was last seen{words.at(activity.where) or ' running'}"
        )
        cure = (
            f"On {facts.host}, run `ps -o stat -p {facts.pid}` (T means stopped) and "
            f"`py-spy dump --native --pid {facts.pid}`."
        )
        return why, cure, activity.where
    where = activity.where
    inside = f", in {where.function}" if where and not where.function.startswith("<") else ""
    worker = doing.worker_line(facts) if activity.doing == "loader" else None
    died, overrun = facts.report.thread_error, None
    if phase is not None and phase.expect_s is not None:
        overrun = f"phase {phase.name} was expected to take {words.duration(phase.expect_s)}"
    why = words.sentences(
        f"rank {rank} has done no work for {words.duration(activity.idle_s)}"
        f"{words.at(where)}{inside}",
        _SPINS if activity.doing == "device" else None,
        worker and f"its {worker[0]} is stuck{words.at(worker[1])}, in {worker[1].function}",
        f"one of its threads died of {doing.exception(died)}{words.at(died.site)}"
        if died
        else None,
        overrun,
    )
    location = worker[1] if worker and worker[1].own else where
    return why, _CURES.get(activity.doing, _GENERAL_CURE), location


def _explain_device(situation: Situation, facts: RankFacts) -> tuple[str, str, Frame | None]:
    devices = situation.graph.devices
    op = devices.stopped[facts.rank]
    group = words.group_label(facts.groups.get(op.group), situation.snapshot.world_size)
    call = f"{words.operation(op)} #{op.number} on {group}{words.at(op.site)}"
    how = (
        f"has not finished {call}, which its peers have"
        if devices.is_finished(op)
        else f"has not begun {call}, while others have begun theirs"
    )
    why = words.sentences(
        f"rank {facts.rank} has queued its work, but its device {how}",
        "suspect a GPU error, or a kernel that hangs or takes very long",
    )
    return why, _CURES["device"], op.site or facts.report.activity.where


def _explain_record(situation: Situation, facts: RankFacts) -> tuple[str, str, Frame | None]:
    wait = max(situation.graph.holding[facts.rank], key=lambda each: len(each.waiters))
    call = situation.inside(wait) + ("" if wait.op.peer is not None else f" (#{wait.op.number})")
    peers = words.ranks(sorted(wait.waiters), "waits", "wait")
    if situation.state(facts.rank) == "silent":
        why = (
            f"rank {facts.rank} left no readable dump, and nothing else explains why {peers} in "
            f"{call}. It was probably killed or frozen, unless its file was only lost"
        )
        return why, f"Read rank {facts.rank}'s log, and check `dmesg` on its host.", None
    last = facts.evidence.recent[-1] if facts.evidence and facts.evidence.recent else None
    why = words.sentences(
        f"rank {facts.rank} waits for nobody, and never issued its part of the {call} in which "
        f"{peers}",
        f"its last operation was {words.operation(last)}{words.at(last.site)}" if last else None,
        "so it stopped in its own code: in its loader, on a lock, out of data or in an exception",
    )
    cure = (
        f"Read rank {facts.rank}'s log. A dump has no stacks: to get the line and the cause, run "
        "again with `rankwatch.watch()`."
    )
    return why, cure, last.site if last else None


def _chain(situation: Situation, waits: list[Wait]) -> str | None:
    if len(waits) < 2:
        return None

    def say(wait: Wait) -> str:
        waiting = words.ranks(sorted(wait.waiters), "waits", "wait")
        return f"{waiting} for {words.ranks(wait.missing)} in {situation.inside(wait)}"

    return words.listing(sorted(waits, key=lambda each: -len(each.waiters))[:64], 3, say=say)
