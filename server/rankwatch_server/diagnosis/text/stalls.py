"""Why one rank does not go on, and the cure for that."""

from __future__ import annotations

from typing import NamedTuple

from rankwatch.protocol import Doing, Error, FileLock, Frame, Stack
from rankwatch_server.diagnosis import words
from rankwatch_server.diagnosis.findings import Cause
from rankwatch_server.diagnosis.situation import Situation
from rankwatch_server.diagnosis.snapshot import RankFacts, own_line
from rankwatch_server.diagnosis.text import activity as doing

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
EXPECTED = "If the wait is intended, declare it: `with rankwatch.phase(name, expect_s=…)`."
_WATCH = (
    "Read what rank {rank} printed last. A {source} has no stacks: to get the line and the cause, "
    "run again with `rankwatch.watch()`."
)
_SPINS = "it has not left that line, as when it waits for its GPU or is in one long native call"
_GENERAL_CURE = f"Check what this line is waiting for, and whether it can ever happen. {EXPECTED}"
_CAUSES: dict[Doing, Cause] = {
    "loader": "loader",
    "lock": "lock",
    "io": "io",
    "debugger": "debugger",
    "device": "device",
}


class Stall(NamedTuple):
    """``why`` and ``cure`` are whole sentences."""

    cause: Cause | None
    why: str
    cure: str
    location: Frame | None
    #: The line of the rank that holds what this one waits for.
    holder: Frame | None = None
    #: Nothing is left to suspect.
    is_proven: bool = False


def explain(situation: Situation, facts: RankFacts) -> Stall:
    activity = facts.report.activity
    if facts.rank in situation.graph.devices.stopped:
        return _explain_device(situation, facts)
    if situation.snapshot.recorded:
        return _explain_record(situation, facts)
    if situation.presence[facts.rank] == "silent":
        return _explain_silence(situation, facts)
    if facts.report.worker_error is not None:
        return _explain_lost_batch(facts, facts.report.worker_error)
    if threads := doing.threads_that_block_exit(facts):
        return _explain_exit(facts, threads)
    stall = _explain_idling(facts)
    return stall if activity.lock is None else _with_lock(situation, facts, activity.lock, stall)


def _explain_idling(facts: RankFacts) -> Stall:
    activity, phase = facts.report.activity, facts.report.phase
    where = activity.where
    inside = f", in {where.function}" if where and not where.function.startswith("<") else ""
    worker = doing.stuck_worker(facts) if activity.doing == "loader" else None
    line = own_line(worker.frames) if worker else None
    died, overrun = facts.report.thread_error, None
    if phase is not None and phase.expect_s is not None:
        overrun = f"phase {phase.name} was expected to take {words.duration(phase.expect_s)}"
    why = words.sentences(
        f"rank {facts.rank} has done no work for {words.duration(activity.idle_s)}"
        f"{words.at(where)}{inside}",
        _SPINS if activity.doing == "device" else None,
        f"its {worker.name} is stuck{words.at(line)}, in {line.function}"
        if worker and line
        else None,
        f"one of its threads died of {doing.exception(died)}{words.at(died.site)}"
        if died
        else None,
        overrun,
    )
    cure = _CURES.get(activity.doing, _GENERAL_CURE)
    return Stall(_CAUSES.get(activity.doing), why, cure, line if line and line.own else where)


def _with_lock(situation: Situation, facts: RankFacts, lock: FileLock, stall: Stall) -> Stall:
    neighbours = {x.pid: x for x in situation.ranks.values() if x.host == facts.host}
    holder = next((neighbours[pid] for pid in lock.holders if pid in neighbours), None)
    cure = "Release the lock before any collective, or give each rank a file of its own."
    if holder is None:
        who = f"process {lock.holders[0]}, which is no rank" if lock.holders else ""
        who = who or f"a process that cannot be seen from {facts.host}"
        cure = "End the process that holds the lock, and give the wait a timeout."
    else:
        who = f"rank {holder.rank}"
        who = who if holder.pid == lock.holders[0] else f"{who}'s child process {lock.holders[0]}"
        if holder is facts:
            who += " itself" * (holder.pid == lock.holders[0])
            cure = "Release the lock before taking it again: each `open` of a file locks apart."
        else:
            what = doing.describe(situation, holder.rank)
            who += f", while rank {holder.rank} is {what}{words.at(holder.where)}"
    why = words.sentences(stall.why, f"it waits for {lock.path}, held by {who}")
    return Stall("file_lock", why, cure, stall.location, holder.where if holder else None, True)


def _explain_lost_batch(facts: RankFacts, error: Error) -> Stall:
    why = words.sentences(
        f"rank {facts.rank}'s {error.worker} failed with {doing.exception(error)}"
        f"{words.at(error.site)}",
        "it could not hand that over, so the rank waits for a batch that will never come",
    )
    cure = (
        f"Fix the {error.type}{words.at(error.site)}."
        if error.site
        else "Return only what can be pickled from the dataset and `collate_fn`, and check that "
        "`/dev/shm` and the limit on open files leave room for a batch."
    )
    return Stall("loader", why, cure, error.site or facts.where, is_proven=True)


def _explain_exit(facts: RankFacts, threads: list[Stack]) -> Stall:
    def say(thread: Stack) -> str:
        return f"{thread.name} is{words.at(own_line(thread.frames)) or ' in native code'}"

    why = words.sentences(
        "Python waits for every thread that is no daemon before it exits",
        f"on rank {facts.rank}, {words.listing(threads, say=say)}, and has done no work for "
        f"{words.duration(facts.report.activity.idle_s)}",
    )
    cure = (
        "Tell the thread to end when training does, and give its wait a timeout. A thread whose "
        "work may be lost can start with `daemon=True`."
    )
    return Stall("thread_blocks_exit", why, cure, own_line(threads[0].frames), is_proven=True)


def _explain_silence(situation: Situation, facts: RankFacts) -> Stall:
    seen, where = facts.seen(situation.now), facts.where
    unheard = f"rank {facts.rank} has sent nothing for {words.duration(situation.now - facts.at)}"
    spy = f"`py-spy dump --native --pid {facts.pid}`"
    if seen is None or seen.state in ("unseen", "dead"):
        obstacle = seen.obstacle if seen else ""
        why = words.sentences(
            f"{unheard}, but its connection is open: its process is stopped, native code holds the "
            f"GIL, or its host is down. It was last seen{words.at(where) or ' running'}",
            "a witness found its process dead: a child of it keeps the connection open"
            if seen and seen.state == "dead"
            else f"no witness could look: {obstacle or 'none answered on that host'}",
        )
        cure = f"On {facts.host}, run `ps -o stat -p {facts.pid}` (T means stopped) and {spy}."
        return Stall(None, why, cure, where)
    at = words.at(where) if seen.frames else ""
    unknown = None if seen.frames else f"its line is the last that it reported: {seen.obstacle}"
    cause: Cause | None = "holds_gil"
    cure = "Find the input that makes this call endless, and run it in a process with a time limit."
    if seen.state == "stopped":
        cause, saw = "stopped", f"its process is stopped{at}, by SIGSTOP, Ctrl-Z or a debugger"
        cure = f"On {facts.host}, run `kill -CONT {facts.pid}`, or detach the debugger."
    elif seen.state == "kernel":
        inside = f", in the kernel's {seen.kernel_wait}" if seen.kernel_wait else " in the kernel"
        cause, saw = "io", f"it cannot be woken{at}{inside}, as on a hung mount, disk or driver"
        cure = f"Check the file system or device that this line uses, on {facts.host}."
    elif seen.state != "asleep":
        saw = f"it computes inside one native call{at}, which holds the GIL and so keeps it silent"
    elif seen.holds_gil:
        saw = f"it sleeps inside a native call{at} without releasing the GIL, and uses no CPU"
        cure = "Find what this call waits for: no other thread of the rank can run until it ends."
    else:
        cause, saw = None, f"its process lives, and sleeps{at}"
        cure = _GENERAL_CURE if seen.frames else f"On {facts.host}, run {spy}."
    return Stall(cause, words.sentences(unheard, f"a witness saw that {saw}", unknown), cure, where)


def _explain_device(situation: Situation, facts: RankFacts) -> Stall:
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
    return Stall("device", why, _CURES["device"], op.site or facts.report.activity.where)


def _explain_record(situation: Situation, facts: RankFacts) -> Stall:
    wait = max(situation.graph.holding[facts.rank], key=lambda each: len(each.waiters))
    is_numbered = wait.op.peer is None and (wait.op.number > 1 or not situation.snapshot.from_log)
    call = situation.inside(wait) + f" (#{wait.op.number})" * is_numbered
    peers = words.ranks(sorted(wait.waiters), "waits", "wait")
    source = "log" if situation.snapshot.from_log else "dump"
    if situation.state(facts.rank) == "silent" and source == "log":
        why = (
            f"{words.ranks(sorted(wait.waiters))} gave up on {call}{words.at(wait.op.site)}, and "
            f"rank {facts.rank} logged no timeout. So it probably never came, and was stuck or "
            "busy in its own code"
        )
        return Stall(None, why, _WATCH.format(rank=facts.rank, source=source), wait.op.site)
    if situation.state(facts.rank) == "silent":
        why = (
            f"rank {facts.rank} left no readable dump, and nothing else explains why {peers} in "
            f"{call}. It was probably killed or frozen, unless its file was only lost"
        )
        return Stall(
            None, why, f"Read rank {facts.rank}'s log, and check `dmesg` on its host.", None
        )
    last = facts.evidence.recent[-1] if facts.evidence and facts.evidence.recent else None
    why = words.sentences(
        f"rank {facts.rank} waits for nobody, and never issued its part of the {call} in which "
        f"{peers}",
        f"its last operation was {words.operation(last)}{words.at(last.site)}" if last else None,
        "so it stopped in its own code: in its loader, on a lock, out of data or in an exception",
    )
    cure = _WATCH.format(rank=facts.rank, source=source)
    return Stall(None, why, cure, last.site if last else None)
