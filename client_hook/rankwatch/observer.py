"""Builds this rank's reports, on the background thread."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Callable
from typing import TypeVar

from rankwatch.encoding import encode
from rankwatch.facts import facts
from rankwatch.probes import endings, groups, inference, operations, recorder, replicas, stacks
from rankwatch.probes.activity import ActivityProbe
from rankwatch.probes.workers import WorkerStacks
from rankwatch.protocol import Activity, Evidence, Pass, Phase, Report, Stack, Want
from rankwatch.pulse import Sampler

QUIET_S = 0.8
MIN_DUMP_GAP_S = 0.5
MAX_DUMP_GAP_S = 30.0
MAX_STACK_BYTES = 7000

T = TypeVar("T")


def guarded(probe: str, look: Callable[[], T]) -> T | None:
    try:
        return look()
    except Exception as error:
        facts.failed(probe, error)
        return None


class Observer:
    def __init__(self, process: str) -> None:
        self.sampler = Sampler()
        self.workers = WorkerStacks(process)
        self._activity = ActivityProbe()
        self._dumped_at = 0.0
        self._dump_gap_s = 0.0
        self.start_over()

    def start_over(self) -> None:
        """A new connection knows nothing of what the last one was sent."""
        self._sent: dict[str, object] = {}
        self._sent_passes: dict[int, tuple[int, int, bool]] = {}
        self._sent_first: object = None
        self._evidence: Evidence | None = None
        self._evidence_for: object = None
        self._holds = False

    def glance(self) -> None:
        guarded("activity", self._activity.glance)

    def is_quiet(self) -> bool:
        """Nothing has moved for longer than this job's steps explain."""
        quiet_s = time.monotonic() - self.sampler.moved_at
        return quiet_s > QUIET_S and quiet_s > 2 * (self.sampler.step_s or 0.0)

    def report(self, rank: int, want: Want | None = None, *, final: bool = False) -> Report:
        guarded("groups", groups.discover)
        steps, batches, lanes = self.sampler.read()
        now, quiet = time.monotonic(), self.is_quiet()
        stack = guarded("stacks", stacks.training_stack) or []
        pending = self._evidence.pending if self._evidence and self._holds else []
        queued = any(op.on_device and op.name != "send" for op in pending)
        moved_at, step_s = self.sampler.moved_at, self.sampler.step_s
        activity = guarded(
            "activity", lambda: self._activity.look(stack, moved_at, quiet=quiet, queued=queued)
        )
        report = Report(
            rank=rank,
            clock_s=0.0,
            steps=steps,
            batches=batches,
            lanes=lanes,
            quiet_s=round(now - self.sampler.moved_at, 2),
            step_s=step_s,
            data_s=round(facts.data_s, 3),
            gc_s=round(facts.gc_s, 3),
            communication_share=guarded(
                "timing", lambda: recorder.communication_share(step_s or 0)
            ),
            activity=activity or Activity(),
            phase=_phase(now),
            pulse=self.sampler.take(),
            unsynced=guarded("replicas", replicas.unsynced),
            error=guarded("endings", lambda: endings.error(stuck=quiet, final=final)),
            thread_error=endings.thread_error if quiet else None,
            ending=guarded("endings", endings.ending) if final else None,
            passes=self._changed_passes(),
        )
        if final or quiet or want == "evidence":
            urgent = final or want == "evidence"
            guarded("collectives", lambda: self._add_evidence(report, stack, urgent=urgent))
        self._holds = report.evidence_holds
        moved = quiet and self._if_changed("stack", (stack, self.workers.latest())) is not None
        if moved or report.evidence or want == "stacks" or "stacks" not in self._sent:
            self._sent["stacks"] = True
            report.stacks = guarded("stacks", self._all_stacks)
        self._add_what_changed(report)
        report.clock_s = round(time.monotonic(), 4)
        return report

    def _add_evidence(self, report: Report, stack: list[stacks.Line], *, urgent: bool) -> None:
        """Dump again only if what the last dump showed may have changed: it holds the GIL."""
        holds = self._evidence is not None and self._evidence_for == self._situation(report, stack)
        since_s = time.monotonic() - self._dumped_at
        final = report.ending is not None
        if final or since_s > (self._dump_gap_s if holds and not urgent else MIN_DUMP_GAP_S):
            before = self.sampler.progress
            lost_peer = report.error is not None and report.error.cause == "peer"
            try:
                found = operations.gather(
                    stack, report.activity.doing, lost_peer=lost_peer, final=final
                )
            except recorder.DeviceBusyError:
                report.evidence_holds = holds
                return
            self._evidence = report.evidence = found
            self._dump_gap_s = min(2 * self._dump_gap_s, MAX_DUMP_GAP_S) if holds else 2.0
            self._dumped_at = time.monotonic()
            self.sampler.read()
            holds = self.sampler.progress == before
            self._evidence_for = holds and self._situation(report, stack)
        report.evidence_holds = holds

    def _situation(self, report: Report, stack: list[stacks.Line]) -> object:
        waiting = bool(self._evidence and self._evidence.pending)
        doing = ("recorder" in facts.gaps or inference.is_lazy()) and report.activity.doing
        return self.sampler.progress, doing, waiting and (stack, operations.completions())

    def _all_stacks(self) -> list[Stack]:
        training, *others = stacks.all_stacks()
        found = [training, *self.workers.latest(), *others]
        while len(found) > 1 and len(encode(found)) > MAX_STACK_BYTES:
            found.pop()
        return found

    def _changed_passes(self) -> list[Pass]:
        changed, sent = [], {}
        for record in tuple(facts.passes):
            number = record.about.number
            sent[number] = record.position, record.finished, record.is_open()
            if sent[number] != self._sent_passes.get(number):
                changed.append(record.describe())
        self._sent_passes = sent
        return changed

    def _add_what_changed(self, report: Report) -> None:
        known = [
            (each.group, each.background, each.is_destroyed()) for each in facts.lanes if each.group
        ]
        if self._if_changed("groups", known) is not None:
            report.groups = [
                dataclasses.replace(group, background=background, destroyed=destroyed)
                for group, background, destroyed in known
            ]
        report.versions = self._if_changed("versions", facts.versions.copy())
        report.gaps = self._if_changed("gaps", list(facts.gaps.copy().values()))
        firsts = list(facts.firsts)
        if firsts and firsts[-1] is not self._sent_first:
            report.firsts, self._sent_first = firsts, firsts[-1]

    def _if_changed(self, name: str, value: T) -> T | None:
        if name in self._sent and self._sent[name] == value:
            return None
        self._sent[name] = value
        return value


def _phase(now: float) -> Phase | None:
    """The innermost phase that expects a wait, else the innermost."""
    phases = facts.phases[::-1]
    if not phases:
        return None
    name, since, expect_s = next((each for each in phases if each[2] is not None), phases[0])
    return Phase(name, round(max(0.0, now - since), 2), expect_s)
