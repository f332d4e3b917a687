"""The jobs that this server judges, and their moves between the servers of one database.

A job follows its ranks: the server at which one arrives asks for the job, and the holder stores
it, sends its own ranks away and hands it over. The balancer then brings those to the same place.
"""

from __future__ import annotations

import asyncio
import contextlib
import logging
import time
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol

import sqlalchemy as sa

from rankwatch_server.store.claims import LEASE_S, SharedClaims, SoleClaims, Standing, Wishes

log = logging.getLogger("rankwatch")

RENEW_EVERY_S = 1.0
#: While ranks wait for another server to hand their job over.
ASK_EVERY_S = 0.2
#: A database that takes longer counts as down, and jobs are judged without its consent.
RENEW_TIMEOUT_S = 5.0
LOAD_TIMEOUT_S = 30.0
#: A job's first rank is admitted only after the job is held.
MIN_HOLD_S = 5.0
UNREACHABLE = (sa.exc.SQLAlchemyError, asyncio.TimeoutError)


class Keeper(Protocol):
    async def take_up(self, jobs: set[str]) -> None:
        """Make live what is stored of the jobs."""

    def put_down(self, jobs: set[str]) -> Coroutine[Any, Any, None]:
        """Stop judging the jobs at once. The result ends when nothing of them is unwritten."""

    def busy_jobs(self) -> set[str]: ...


class JobLeases:
    def __init__(self, engine: sa.Engine, keeper: Keeper) -> None:
        self.is_shared = engine.dialect.name == "postgresql"
        self._claims = SharedClaims(engine) if self.is_shared else SoleClaims()
        self._keeper, self.server = keeper, self._claims.server
        #: The jobs that are judged here, and since when.
        self.held: dict[str, float] = {}
        #: The jobs that other servers held, a moment ago.
        self.elsewhere: set[str] = set()
        #: Held without a claim, since the database was down.
        self._assumed: set[str] = set()
        self._loaded: set[str] = set()
        self._arriving: set[str] = set()
        self._leaving: set[str] = set()
        self._released: set[str] = set()
        self._awaited: dict[str, asyncio.Event] = {}
        self._moves: set[asyncio.Task[None]] = set()
        self._news = asyncio.Event()
        self.is_cut_off = False
        self._checked_at = time.monotonic()
        # Its own thread, so that slow queries cannot cost the server its lease.
        self._thread = ThreadPoolExecutor(1, "claims")

    async def start(self, unfinished: set[str]) -> None:
        await self._renew(unfinished)
        await asyncio.gather(*self._moves)

    def close(self) -> None:
        """The claims stay, for whichever server the ranks come to next."""
        self._thread.submit(self._claims.close)
        self._thread.shutdown(wait=False)

    async def obtain(self, job: str) -> None:
        while job not in self.held:
            if job not in self._awaited:
                self._awaited[job] = asyncio.Event()
                self._news.set()
            arrival = self._awaited[job]
            if self.is_cut_off:
                self._assume_awaited()
            await arrival.wait()

    def is_sure(self) -> bool:
        """False just after a freeze, until the server has looked at what it still holds."""
        return time.monotonic() - self._checked_at < 0.8 * LEASE_S

    def fence(self, connection: sa.Connection) -> set[str] | None:
        """For the writer: the jobs that it may write, or None for any."""
        if isinstance(self._claims, SoleClaims):
            return None
        if self._assumed:
            raise sa.exc.InvalidRequestError("some jobs are yet to be claimed")
        return self._claims.fence(connection)

    async def renew_forever(self) -> None:
        while True:
            with contextlib.suppress(asyncio.TimeoutError):
                pause_s = ASK_EVERY_S if self._awaited else RENEW_EVERY_S
                await asyncio.wait_for(self._news.wait(), pause_s)
            self._news.clear()
            await self._renew(set())

    async def _renew(self, sought: set[str]) -> None:
        began_at = time.monotonic()
        wishes = Wishes(
            wanted=frozenset(self._awaited.keys() - self._leaving - self._arriving),
            sought=frozenset(sought | self._assumed),
            released=frozenset(self._released),
            remembered=frozenset((self.held.keys() - self._assumed) | self._leaving),
        )
        loop = asyncio.get_running_loop()
        try:
            renewal = loop.run_in_executor(self._thread, self._claims.renew, wishes)
            standing = await asyncio.wait_for(renewal, RENEW_TIMEOUT_S)
        except UNREACHABLE:
            self.is_cut_off = True
            self._assume_awaited()
        else:
            self.is_cut_off, self.elsewhere = False, standing.elsewhere
            self._released -= wishes.released
            self._follow(standing, wishes)
        self._checked_at = began_at

    def _assume_awaited(self) -> None:
        for job in self._awaited.keys() - self._leaving - self._arriving:
            self._assumed.add(job)
            self._released.discard(job)
            self._hold(job)

    def _hold(self, job: str) -> None:
        self.held.setdefault(job, time.monotonic())
        if arrival := self._awaited.pop(job, None):
            arrival.set()

    def _follow(self, standing: Standing, wishes: Wishes) -> None:
        settled = self.held.keys() - self._arriving - (self._assumed - wishes.sought)
        lost, asked_for = settled - standing.held, settled & standing.asked_for
        for job in lost:
            log.warning("%r: another server has taken the job over", job)
        for job in asked_for:
            log.info("%r: handing the job to the server that its ranks now reach", job)
        idle = settled - self._keeper.busy_jobs()
        idle = {job for job in idle if time.monotonic() - self.held[job] > MIN_HOLD_S}
        if going := lost | asked_for | idle:
            for job in going:
                del self.held[job]
            self._loaded -= going
            self._leaving |= going
            self._begin(self._leave(going, self._keeper.put_down(going)))
        self._assumed -= wishes.sought | going
        if coming := standing.held - self._loaded - self._arriving - self._leaving - self._released:
            self._arriving |= coming
            self._begin(self._arrive(coming))

    def _begin(self, move: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(move)
        self._moves.add(task)
        task.add_done_callback(self._moves.discard)

    async def _arrive(self, jobs: set[str]) -> None:
        """If they cannot be read, their ranks are let in anyway, and it is tried again."""
        try:
            with contextlib.suppress(*UNREACHABLE):
                await asyncio.wait_for(self._keeper.take_up(jobs), LOAD_TIMEOUT_S)
                self._loaded |= jobs
        finally:
            self._arriving -= jobs
            for job in jobs:
                self._hold(job)

    async def _leave(self, jobs: set[str], written: Coroutine[Any, Any, None]) -> None:
        try:
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(written, LEASE_S)
        finally:
            self._leaving -= jobs
            self._released |= jobs
            self._news.set()
