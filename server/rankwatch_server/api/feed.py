"""The WebSocket that keeps a dashboard up to date. Messages are whole, so none is queued."""

from __future__ import annotations

import asyncio
import contextlib

import sqlalchemy as sa
from fastapi import APIRouter, WebSocket, WebSocketDisconnect

from rankwatch_server.api.context import CurrentMonitor
from rankwatch_server.ingest import clocks
from rankwatch_server.live.monitor import Monitor
from rankwatch_server.store.database import reason
from rankwatch_server.views import basics, models

router = APIRouter()

EVERY_S = 1.0
NO_SUCH_RUN, SERVICE_RESTART = 4404, 1012


@router.websocket("/live")
async def live(
    socket: WebSocket, monitor: CurrentMonitor, job: str | None = None, run: str | None = None
) -> None:
    await socket.accept()
    closed = asyncio.create_task(_until_closed(socket))
    with contextlib.suppress(WebSocketDisconnect, RuntimeError):
        await (
            _list_runs(socket, monitor, job, closed)
            if run is None
            else _follow(socket, monitor, run, closed)
        )
    closed.cancel()


async def _until_closed(socket: WebSocket) -> None:
    while (await socket.receive())["type"] != "websocket.disconnect":
        pass


async def _list_runs(
    socket: WebSocket, monitor: Monitor, job: str | None, closed: asyncio.Task[None]
) -> None:
    custody = monitor.leases
    while not closed.done():
        found: dict[str, models.Run] = {}
        if custody.elsewhere and not custody.is_cut_off:
            with contextlib.suppress(sa.exc.SQLAlchemyError):
                others = await asyncio.to_thread(
                    monitor.reader.judged_by_others, custody.server, job
                )
                found = {run.id: run for run in others}
        feed, now = _empty(monitor), clocks.now()
        for run_id, run in monitor.registry.runs.items():
            if job in (None, run.snapshot.job) and run.verdict.situation.states:
                found[run_id] = run.summary(now)
        feed.runs = sorted(found.values(), key=lambda run: run.started_at, reverse=True)
        await socket.send_text(feed.model_dump_json())
        await asyncio.wait([closed], timeout=EVERY_S)


async def _follow(
    socket: WebSocket, monitor: Monitor, run_id: str, closed: asyncio.Task[None]
) -> None:
    judges: set[int | None] = set()
    while not closed.done():
        feed = _empty(monitor)
        try:
            judge, run = await monitor.other_judge(run_id), await monitor.find(run_id)
            if run is None:
                return await socket.close(NO_SUCH_RUN, "no such run")
            if judge is not None and judges - {judge}:  # a new connection finds that server
                return await socket.close(SERVICE_RESTART, "the run has moved")
            judges.add(judge)
            feed.run = await monitor.detail(run)
        except sa.exc.SQLAlchemyError as error:
            feed.problem = f"Cannot read the database ({reason(error)})."
        await socket.send_text(feed.model_dump_json())
        await asyncio.wait([closed], timeout=EVERY_S)
    return None


def _empty(monitor: Monitor) -> models.Feed:
    now = basics.moment(clocks.now())
    return models.Feed(now=now, revision=monitor.revision, problem=monitor.problem)
