"""The loop that judges every live run, stores what changed and tells the jobs."""

from __future__ import annotations

import asyncio
import logging
import socket
import time
from collections import OrderedDict
from dataclasses import dataclass

import sqlalchemy as sa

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
from rankwatch_server.store.archive import Archive
from rankwatch_server.store.notices import read_notices
from rankwatch_server.store.reader import Reader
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
CACHED_RUNS = 8


@dataclass
class _Schedule:
    judge_at: float = 0.0
    tick_at: float = 0.0
    save_at: float = 0.0
    saved_as: object = None
    failed: bool = False
    #: The run's page. It is remembered, since a dead job's alert fires after its ranks have gone.
    link: str = ""


class Monitor:
    def __init__(self, settings: Settings, engine: sa.Engine) -> None:
        self.settings = settings
        self.registry = Registry(settings)
        self.reader, self.writer = Reader(engine), Writer(engine)
        self.archive = Archive(engine)
        self.notifier = Notifier(settings, self.writer)
        self._engine = engine
        #: The server is shutting down, so the sockets that now close say nothing of their ranks.
        self.closing = False
        self._schedules: dict[str, _Schedule] = {}
        self._stored: OrderedDict[str, LiveRun] = OrderedDict()

    async def start(self) -> None:
        self.writer.start()
        for run_id in await asyncio.to_thread(self.reader.unfinished_runs):
            await self.revive(run_id)
        await self._resume_notices()

    async def _resume_notices(self) -> None:
        """The targets may be others than before, and alerts may have ended in their absence."""
        self.notifier.restore(await asyncio.to_thread(read_notices, self._engine))
        links, runs = self.notifier.links(), self.registry.runs
        for run_id, run in runs.items():
            self._schedules[run_id] = _Schedule(link=links.get(run_id, ""))
            self.notifier.tell(run.snapshot, run.verdict.state, run.book.alerts, self._link(run))
        firing = {alert.id for run in runs.values() for alert in run.book.firing}
        self.notifier.abandon(lambda alert: alert.id not in firing, clocks.now())
        self.notifier.start()

    def close(self) -> None:
        self.notifier.close()
        for run in self.registry.runs.values():
            save(self.writer, run, clocks.now())
        self.writer.close()

    async def find(self, run_id: str) -> LiveRun | None:
        """A live run, or a stored one as it was when it was last judged."""
        run = self.registry.runs.get(run_id) or self._stored.get(run_id)
        if run is None and (found := await asyncio.to_thread(self.reader.run, run_id)):
            restored = LiveRun.restore(*found, self.settings, clocks.now())
            run = self.registry.runs.get(run_id) or self._stored.setdefault(run_id, restored)
            if len(self._stored) > CACHED_RUNS:
                self._stored.popitem(last=False)
        return run

    async def revive(self, run_id: str) -> None:
        """Make a stored run live again, for ranks that come back to it."""
        run = await self.find(run_id)
        if run is not None and run_id not in self.registry.runs:
            self._stored.pop(run_id, None)
            self.registry.add(run)

    async def delete(self, run_id: str) -> None:
        """For a run that has ended. What the writer still holds of it must not bring it back."""
        if run := self.registry.runs.get(run_id):
            self.registry.remove(run)
            self._schedules.pop(run_id, None)
            await asyncio.to_thread(self.writer.flush)
        self.notifier.abandon(lambda alert: alert.run == run_id, clocks.now())
        await asyncio.to_thread(self.archive.delete, run_id)
        self._stored.pop(run_id, None)

    async def judge_forever(self) -> None:
        while not self.closing:
            due_at = clocks.now() + ROUND_S
            await asyncio.sleep(ROUND_S)
            if clocks.now() - due_at > DEAF_S:
                for run in self.registry.runs.values():
                    run.snapshot.deaf_until = clocks.now()
                await asyncio.sleep(ROUND_S)  # read what has piled up, and only then judge
            for run in list(self.registry.runs.values()):
                if not self.closing and run.snapshot.id in self.registry.runs:
                    self._attend(run)
                await asyncio.sleep(0)

    def _attend(self, run: LiveRun) -> None:
        schedule, now = self._schedules.setdefault(run.snapshot.id, _Schedule()), clocks.now()
        if (seat := next(iter(run.seats.values()), None)) and seat.base_url:
            schedule.link = f"{seat.base_url}?run={run.snapshot.id}"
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
            del self._schedules[run.snapshot.id]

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
                self.notifier.tell(run.snapshot, run.verdict.state, current, self._link(run))
        if changes:
            self.writer.hurry()
        for change in changes:
            self._announce(run, change, changes, now)

    def _link(self, run: LiveRun) -> str:
        settings, run_id = self.settings, run.snapshot.id
        if settings.public_url:
            return f"{settings.public_url.rstrip('/')}/?run={run_id}"
        if link := self._schedules.get(run_id, _Schedule()).link:
            return link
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
            if text := notice(change, self._link(run), now):
                seat.send(Reply(seat.facts.rank, notice=text))
