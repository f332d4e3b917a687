"""The runs that this server answers for: the live ones, and the way to the stored ones."""

from __future__ import annotations

import asyncio
import contextlib
from collections import OrderedDict

import sqlalchemy as sa

from rankwatch.protocol import Hello
from rankwatch_server.live import clocks
from rankwatch_server.live.registry import Registry
from rankwatch_server.live.rounds import Rounds
from rankwatch_server.live.run import LiveRun
from rankwatch_server.live.saving import save
from rankwatch_server.notifying.notifier import Notifier
from rankwatch_server.settings import Settings
from rankwatch_server.store.archive import Archive
from rankwatch_server.store.notices import read_notices
from rankwatch_server.store.reader import Reader
from rankwatch_server.store.writer import Writer

CACHED_RUNS = 8


class Monitor:
    def __init__(self, settings: Settings, engine: sa.Engine) -> None:
        self.settings = settings
        self.registry = Registry(settings)
        self.reader, self.writer = Reader(engine), Writer(engine)
        self.archive = Archive(engine)
        self.notifier = Notifier(settings, self.writer)
        self.rounds = Rounds(settings, self.registry, self.writer, self.notifier)
        self._engine = engine
        #: The server is shutting down, so the sockets that now close say nothing of their ranks.
        self.closing = False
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
            run.link = links.get(run_id, "")
            self.notifier.tell(
                run.snapshot, run.verdict.state, run.book.alerts, self.rounds.link(run)
            )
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

    async def prepare_for(self, hello: Hello) -> None:
        """Awaited before a rank is admitted, so that it finds the run that it belongs to."""
        if hello.run is not None:
            with contextlib.suppress(sa.exc.SQLAlchemyError):
                await self.revive(hello.run)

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
            await asyncio.to_thread(self.writer.flush)
        self.notifier.abandon(lambda alert: alert.run == run_id, clocks.now())
        await asyncio.to_thread(self.archive.delete, run_id)
        self._stored.pop(run_id, None)

    async def judge_forever(self) -> None:
        while not self.closing:
            await self.rounds.next()
