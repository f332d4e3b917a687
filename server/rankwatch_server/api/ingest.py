"""The WebSocket on which ranks report."""

from __future__ import annotations

import asyncio
import contextlib
import logging
from collections import deque

from fastapi import APIRouter, WebSocket, WebSocketDisconnect
from fastapi.responses import JSONResponse

from rankwatch.address import URL_HEADER
from rankwatch.encoding import encode
from rankwatch.protocol import Hello, Reply
from rankwatch_server.live import clocks
from rankwatch_server.live.decoding import RefusedError, decode
from rankwatch_server.live.monitor import Monitor
from rankwatch_server.live.run import Seat

router = APIRouter()
log = logging.getLogger("rankwatch")

POLICY_VIOLATION, SERVICE_RESTART = 1008, 1012
MAX_REASON_BYTES = 123
MAX_UNSENT_FOR_A_RANK = 32


class _Outbox:
    """A frozen rank reads nothing, and nobody may wait for it."""

    def __init__(self, socket: WebSocket, seats: dict[int, Seat | None]) -> None:
        self._socket, self._seats = socket, seats
        self._unsent: deque[Reply] = deque()
        self._sending: asyncio.Task[None] | None = None
        self._hanging_up: asyncio.Task[None] | None = None

    def put(self, reply: Reply) -> None:
        if len(self._unsent) < MAX_UNSENT_FOR_A_RANK * (len(self._seats) + 1):
            self._unsent.append(reply)
        if self._sending is None:
            self._sending = asyncio.create_task(self._send())

    def hang_up(self) -> None:
        if self._hanging_up is None:
            self._hanging_up = asyncio.create_task(self._hang_up())

    async def _hang_up(self) -> None:
        with contextlib.suppress(WebSocketDisconnect, RuntimeError):
            await self._socket.close(SERVICE_RESTART)

    def close(self) -> None:
        if self._sending is not None:
            self._sending.cancel()

    async def _send(self) -> None:
        with contextlib.suppress(WebSocketDisconnect, RuntimeError):
            while self._unsent:
                reply = self._unsent.popleft()
                if reply.clock_offset_s is not None:
                    reply.clock_s = clocks.now()
                await self._socket.send_text(encode(reply).decode())
        self._sending = None


@router.websocket("/ingest")
async def ingest(socket: WebSocket) -> None:
    monitor: Monitor = socket.app.state.monitor  # a dependency would slow a storm of connections
    room = monitor.registry.room
    if not room.enter():
        await socket.send_denial_response(JSONResponse({"detail": room.problem}, 503))
        return
    try:
        await _listen(socket, monitor)
    finally:
        room.leave()


async def _listen(socket: WebSocket, monitor: Monitor) -> None:
    await socket.accept()
    seats: dict[int, Seat | None] = {}
    outbox = _Outbox(socket, seats)
    try:
        while (event := await socket.receive())["type"] == "websocket.receive":
            message = decode(event.get("bytes") or event.get("text") or b"")
            if message.hello is not None:
                await _admit(monitor, socket, message.hello, seats, outbox)
            if (report := message.report) is not None:
                if report.rank not in seats:
                    raise RefusedError(f"rank {report.rank} sent a report before its hello")
                if seat := seats[report.rank]:
                    seat.run.receive(seat, report, clocks.now())
    except RefusedError as refusal:
        reason = str(refusal).encode()[:MAX_REASON_BYTES].decode(errors="ignore")
        log.warning("closed a rank's connection: %r", reason)
        for seat in filter(None, seats.values()):
            seat.run.dismiss(seat)
        with contextlib.suppress(WebSocketDisconnect, RuntimeError):
            await socket.close(POLICY_VIOLATION, reason)
    finally:
        outbox.close()
        for seat in filter(None, () if monitor.closing else seats.values()):
            seat.run.disconnect(seat, clocks.now())


async def _admit(
    monitor: Monitor,
    socket: WebSocket,
    hello: Hello,
    seats: dict[int, Seat | None],
    outbox: _Outbox,
) -> None:
    await monitor.prepare_for(hello)
    if earlier := seats.get(hello.rank):
        earlier.run.disconnect(earlier, clocks.now())
    seat = seats[hello.rank] = monitor.registry.admit(hello, outbox.put, clocks.now())
    if seat is not None:
        seat.hang_up, run = outbox.hang_up, seat.run
        if len(run.seats) == 1:
            run.link = f"{_dashboard_url(monitor, socket)}?run={run.snapshot.id}"


def _dashboard_url(monitor: Monitor, socket: WebSocket) -> str:
    """Without a public URL, the way by which the job reaches the server is the best guess."""
    url = monitor.settings.public_url or socket.headers.get(URL_HEADER)
    return f"{url}/" if url else "http" + str(socket.base_url).removeprefix("ws")
