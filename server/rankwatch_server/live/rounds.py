"""The rounds in which every live run is judged, what changed is stored, and the jobs are told."""

from __future__ import annotations

import asyncio
import logging
import socket
import time
import weakref
from dataclasses import dataclass

from rankwatch.address import Address
from rankwatch.protocol import Reply
from rankwatch_server.alerts.lifecycle import Change
from rankwatch_server.alerts.notices import notice
from rankwatch_server.live import clocks
from rankwatch_server.live.registry import Registry
from rankwatch_server.live.run import LiveRun
from rankwatch_server.live.saving import save
from rankwatch_server.notifying.notifier import Notifier
from rankwatch_server.settings import Settings
from rankwatch_server.store.writer import Writer

log = logging.getLogger("rankwatch")

ROUND_S = 0.25
JUDGE_EVERY_S = 0.5
#: A large run is judged less often, so that judging takes no more than this share of the time.
JUDGING_SHARE = 0.1
MAX_JUDGE_GAP_S = 2.0
TICK_EVERY_S = 1.0
SAVE_EVERY_S = 30.0
KEEP_ENDED_S = 60.0
#: A round this late means that the server was stopped or starved, and heard nothing meanwhile.
DEAF_S = 1.0


@dataclass
class _Schedule:
    judge_at: float = 0.0
    tick_at: float = 0.0
    save_at: float = 0.0
    saved_as: object = None
    failed: bool = False


class Rounds:
    def __init__(
        self, settings: Settings, registry: Registry, writer: Writer, notifier: Notifier
    ) -> None:
        self.settings, self.registry = settings, registry
        self.writer, self.notifier = writer, notifier
        self._schedules = weakref.WeakKeyDictionary[LiveRun, _Schedule]()

    async def next(self) -> None:
        due_at = clocks.now() + ROUND_S
        await asyncio.sleep(ROUND_S)
        if clocks.now() - due_at > DEAF_S:
            for run in self.registry.runs.values():
                run.snapshot.deaf_until = clocks.now()
            await asyncio.sleep(ROUND_S)  # read what has piled up, and only then judge
        for run in list(self.registry.runs.values()):
            if self.registry.runs.get(run.snapshot.id) is run:
                self._attend(run)
            await asyncio.sleep(0)

    def _attend(self, run: LiveRun) -> None:
        schedule, now = self._schedules.setdefault(run, _Schedule()), clocks.now()
        if (seat := next(iter(run.seats.values()), None)) and seat.base_url:
            run.link = f"{seat.base_url}?run={run.snapshot.id}"
        if now < schedule.judge_at:
            return
        began = time.perf_counter()
        try:
            self._judge(run, schedule, now)
        except Exception:
            # A failed diagnosis resolves nothing, and must not stop that of the other runs.
            if not schedule.failed:
                log.exception("cannot judge run %s of %r", run.snapshot.id, run.snapshot.job)
            schedule.failed = True
        gap_s = min(MAX_JUDGE_GAP_S, (time.perf_counter() - began) / JUDGING_SHARE)
        schedule.judge_at = now + max(JUDGE_EVERY_S, gap_s) - ROUND_S / 2
        if not run.seats and self._is_over(run, schedule, now):
            self.registry.remove(run)

    def _is_over(self, run: LiveRun, schedule: _Schedule, now: float) -> bool:
        if schedule.failed or not run.snapshot.ranks:
            return True
        settled = not run.book.firing and self.writer.problem is None
        return run.ended_at is not None and settled and now - run.ended_at > KEEP_ENDED_S

    def _judge(self, run: LiveRun, schedule: _Schedule, now: float) -> None:
        if not run.snapshot.ranks:
            return
        was_live = run.ended_at is None
        changes = run.judge(now)
        if was_live and (now >= schedule.tick_at or run.ended_at is not None):
            schedule.tick_at = max(schedule.tick_at + TICK_EVERY_S, now + TICK_EVERY_S / 2)
            if tick := run.tick(now):
                self.writer.put_tick(tick)
        standing = run.verdict.state, len(run.snapshot.ranks).bit_length(), run.ended_at
        if changes or standing != schedule.saved_as or (was_live and now >= schedule.save_at):
            schedule.saved_as, schedule.save_at = standing, now + SAVE_EVERY_S
            changed = [change.alert for change in changes]
            # A crash must not leave an alert without its notices, or notices without their alert.
            with self.writer.together():
                save(self.writer, run, now, changed)
                current = dict.fromkeys([*changed, *run.book.firing])
                self.notifier.tell(run.snapshot, run.verdict.state, current, self.link(run))
        if changes:
            self.writer.hurry()
        for change in changes:
            self._announce(run, change, changes, now)

    def link(self, run: LiveRun) -> str:
        settings, run_id = self.settings, run.snapshot.id
        if settings.public_url:
            return f"{settings.public_url.rstrip('/')}/?run={run_id}"
        if run.link:
            return run.link
        host = socket.gethostname() if settings.host in ("0.0.0.0", "::") else settings.host
        return f"{Address(host, settings.port).url}/?run={run_id}"

    def _announce(self, run: LiveRun, change: Change, changes: list[Change], now: float) -> None:
        """The lowest rank that can still hear us prints it: its log is where people look."""
        finding, snapshot = change.alert.finding, run.snapshot
        if change.event == "resolved" and any(each.event == "fired" for each in changes):
            return
        if change.event != "revised":
            level = logging.INFO if change.event == "resolved" else logging.WARNING
            log.log(
                level, "%r: %s %s: %r", snapshot.job, finding.kind, change.event, finding.summary
            )
        listening = [facts.rank for facts in run.verdict.situation.live if facts.rank in run.seats]
        if listening:
            seat = run.seats[min(listening)]
            if text := notice(change, self.link(run), now):
                seat.send(Reply(seat.facts.rank, notice=text))
