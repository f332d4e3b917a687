"""The mutes that are in force, kept in memory so that no notice waits for the database."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import Callable

import sqlalchemy as sa

from rankwatch_server.store import mutes
from rankwatch_server.views import models

#: Another server on the same database may have changed them.
RELOAD_EVERY_S = 2.0


class Muting:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine, self._lock = engine, asyncio.Lock()
        self._mutes: dict[tuple[str, str, str | None], models.Mute] = {}
        #: Called when there are new ones.
        self.on_change: Callable[[], None] = lambda: None

    def covers(self, alert: models.AlertText) -> bool:
        found = (self._mutes.get((alert.job, alert.kind, each)) for each in (alert.id, None))
        return any(x and (x.until is None or x.until.timestamp() > time.time()) for x in found)

    async def load(self) -> list[models.Mute]:
        async with self._lock:
            found = await asyncio.to_thread(mutes.read, self._engine, time.time())
            before, self._mutes = self._mutes, {(x.job, x.kind, x.alert): x for x in found}
        if self._mutes != before:
            self.on_change()
        return found

    async def add(self, mute: models.Mute) -> None:
        await asyncio.to_thread(mutes.put, self._engine, mute, time.time())
        await self.load()

    async def remove(self, mute_id: str) -> bool:
        was_there = await asyncio.to_thread(mutes.delete, self._engine, mute_id)
        await self.load()
        return was_there

    async def reload_forever(self) -> None:
        while self._engine.dialect.name != "sqlite":
            await asyncio.sleep(RELOAD_EVERY_S)
            with contextlib.suppress(sa.exc.SQLAlchemyError):
                await self.load()
