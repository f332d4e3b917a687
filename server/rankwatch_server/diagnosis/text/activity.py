"""What a rank is doing, in plain words."""

from __future__ import annotations

from rankwatch.protocol import Doing, Error, Frame
from rankwatch_server.diagnosis import words
from rankwatch_server.diagnosis.situation import Situation
from rankwatch_server.diagnosis.snapshot import RankFacts

IDLING: dict[Doing, str] = {
    "working": "running",
    "communicating": "blocked in a distributed call",
    "backward": "stuck in the backward pass",
    "device": "waiting for the device",
    "loader": "waiting on the data loader",
    "lock": "blocked on a lock or queue",
    "thread": "waiting for a thread",
    "child": "waiting for a child process",
    "pool": "waiting for a worker's result",
    "sleep": "sleeping",
    "polling": "polling in a loop",
    "debugger": "at a debugger prompt",
    "input": "waiting for keyboard input",
    "io": "blocked on I/O",
    "closing": "stuck shutting down",
    "unknown": "idle",
}


def describe(situation: Situation, rank: int) -> str:
    """Completes "rank 3 is …"."""
    facts, state = situation.ranks.get(rank), situation.state(rank)
    if facts is None:
        return "not observed: it has no hook, or no route to this server"
    report = facts.report
    if state == "unobserved":
        return "out of contact"
    if state == "gone":
        return "aborted after a timeout" if facts.was_aborted else "gone without a goodbye"
    if situation.snapshot.recorded and state in ("silent", "idle"):
        return stuck(situation, facts)
    if state == "silent":
        return f"silent for {words.duration(situation.now - facts.at)}"
    if state == "finished":
        return "finished"
    if state == "failed":
        return _failure(facts)
    if report.activity.shadowing:
        return "out of data, and shadowing its peers under Join"
    if state == "waiting":
        wait = situation.graph.waits_of[rank][0]
        whom = f" for {words.ranks(wait.missing)}" if wait.missing else ""
        verb = "connecting to its peers" if wait.is_connecting and not whom else "waiting"
        return f"{verb} in {situation.inside(wait, rank)}{whom}"
    if state == "running":
        return f"running, in {report.phase.name}" if report.phase else "running"
    return busy(facts) if state == "busy" else stuck(situation, facts)


def stuck(situation: Situation, facts: RankFacts) -> str:
    """Of a rank that is idle or silent."""
    silent = situation.state(facts.rank) == "silent"
    if facts.rank in situation.graph.devices.stopped:
        return "stuck on the device"
    if situation.snapshot.recorded:
        return "missing from the dumps" if silent else "outside any collective"
    return "silent" if silent else idling(facts)


def busy(facts: RankFacts) -> str:
    report = facts.report
    where = report.activity.where
    if report.phase is not None:
        return f"busy in {report.phase.name}"
    if where is not None and not where.function.startswith("<"):
        return f"busy in {where.function}"
    return f"busy{words.at(where)}"


def idling(facts: RankFacts) -> str:
    phase = facts.report.phase
    return IDLING[facts.report.activity.doing] + (f" in {phase.name}" if phase else "")


def exception(error: Error) -> str:
    """One line: the last of a worker's traceback, the first of any other message."""
    lines = [line.strip() for line in error.message.splitlines() if line.strip()]
    if not lines:
        return error.type
    line = lines[-1].removeprefix(f"{error.type}: ") if "Traceback" in error.message else lines[0]
    line = line if len(line) <= 160 else line.partition(". ")[0]
    return f"{error.type}: {line if len(line) <= 160 else line[:159] + '…'}"


def worker_line(facts: RankFacts) -> tuple[str, Frame] | None:
    """A loader worker that is stuck, and its innermost own line."""
    for stack in facts.stacks:
        if stack.role == "worker" and stack.frames:
            own = [frame for frame in stack.frames if frame.own]
            return stack.name, (own or stack.frames)[-1]
    return None


def _failure(facts: RankFacts) -> str:
    error, ending = facts.report.error, facts.report.ending
    if error is None:
        return f"ended with exit code {ending.code if ending else 1}"
    if error.cause == "interrupt":
        return "interrupted"
    return "failed after losing a peer" if facts.lost_a_peer else f"failed with {exception(error)}"
