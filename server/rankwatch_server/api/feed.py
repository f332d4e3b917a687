"""The WebSocket that keeps a dashboard up to date. Messages are whole, so none is queued."""

from __future__ import annotations

import asyncio
import contextlib

from fastapi import APIRouter, WebSocket, WebSocketDisconnect

from rankwatch_server.api.context import CurrentMonitor
from rankwatch_server.live import clocks
from rankwatch_server.live.monitor import Monitor
from rankwatch_server.views import basics, models

router = APIRouter()

EVERY_S = 1.0
NO_SUCH_RUN = 4404


@router.websocket("/live")
async def live(
    socket: WebSocket, monitor: CurrentMonitor, job: str | None = None, run: str | None = None
) -> None:
    await socket.accept()
    closed = asyncio.create_task(_until_closed(socket))
    with contextlib.suppress(WebSocketDisconnect, RuntimeError):
        while not closed.done():
            message = await _message(monitor, job, run)
            if message is None:
                await socket.close(NO_SUCH_RUN, "no such run")
                break
            await socket.send_text(message.model_dump_json())
            await asyncio.wait([closed], timeout=EVERY_S)
    closed.cancel()


async def _until_closed(socket: WebSocket) -> None:
    while (await socket.receive())["type"] != "websocket.disconnect":
        pass


async def _message(monitor: Monitor, job: str | None, run_id: str | None) -> models.Feed | None:
    now = clocks.now()
    feed = models.Feed(now=basics.moment(now), problem=monitor.writer.problem)
    if run_id is None:
        runs = [run for run in monitor.registry.runs.values() if job in (None, run.snapshot.job)]
        feed.runs = [run.summary(now) for run in reversed(runs) if run.verdict.situation.states]
    elif found := await monitor.find(run_id):
        feed.run = found.detail(now)
    else:
        return None
    return feed
