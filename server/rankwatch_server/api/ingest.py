"""The WebSocket on which ranks report.

It drives the ``websockets`` library's protocol straight from the event loop. Through ASGI, a task
and a queue for each of thousands of ranks would cost more than all that is done with a report.
It sends no pings: a frozen rank answers none, and must stay stalled rather than turn into gone.
"""

from __future__ import annotations

import asyncio
import logging
import typing
from collections import deque

import msgspec
from websockets.frames import DATA_OPCODES, CloseCode, Frame
from websockets.protocol import State
from websockets.server import ServerProtocol

from rankwatch.protocol import Hello, Message, Reply
from rankwatch_server.live import clocks
from rankwatch_server.live.decoding import decode
from rankwatch_server.live.limits import Allowance, RefusedError
from rankwatch_server.live.monitor import Monitor
from rankwatch_server.live.run import Seat

log = logging.getLogger("rankwatch")

MAX_REASON_BYTES = 123
#: A frozen rank reads nothing. Replies beyond this are dropped.
MAX_UNSENT_FOR_A_RANK = 1 << 14
#: With more bytes than this in the inbox, a connection is not read.
MAX_UNREAD = 1 << 15
#: How long the other end has to read why it is being sent away.
CLOSING_S = 10.0


class RankSocket(asyncio.Protocol):
    """``websocket`` has accepted the handshake. ``listed`` holds it for as long as it is open."""

    def __init__(
        self, monitor: Monitor, websocket: ServerProtocol, dashboard: str, listed: set[typing.Any]
    ) -> None:
        self._monitor, self._websocket = monitor, websocket
        self._dashboard, self._listed = dashboard, listed
        #: None for a rank that another process has claimed.
        self._seats: dict[int, Seat | None] = {}
        self._allowance = Allowance(clocks.now())
        self._pieces: list[bytes] = []
        #: Messages that follow a hello whose run is yet to be fetched, with their arrival.
        self._backlog: deque[tuple[bytes, float]] | None = None
        #: The loop keeps only a weak reference to a task.
        self._admitting: asyncio.Task[None] | None = None
        self._in_inbox = 0
        self._is_heard, self._is_paused, self._is_clogged = True, False, False
        self._lost_at: float | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = typing.cast(asyncio.Transport, transport)
        self._listed.add(self)
        self._flush()

    def data_received(self, data: bytes) -> None:
        self._monitor.inbox.put(self._handle, data)
        self._in_inbox += len(data)
        if self._in_inbox > MAX_UNREAD:
            self._throttle()

    def connection_lost(self, exc: Exception | None) -> None:
        self._listed.discard(self)
        self._monitor.registry.room.leave()
        self._monitor.inbox.put(self._handle, None)

    def pause_writing(self) -> None:
        """A peer that sends pings and reads nothing must not fill our memory with pongs."""
        self._is_clogged = True
        self._throttle()

    def resume_writing(self) -> None:
        self._is_clogged = False
        self._throttle()

    def shutdown(self) -> None:
        """Called by uvicorn when the server stops."""
        self._close(CloseCode.SERVICE_RESTART)
        self._transport.close()

    def _throttle(self) -> None:
        pause = self._in_inbox > MAX_UNREAD or self._backlog is not None or self._is_clogged
        if pause != self._is_paused and not self._transport.is_closing():
            self._is_paused = pause
            (self._transport.pause_reading if pause else self._transport.resume_reading)()

    def _handle(self, data: bytes | None, now: float) -> None:
        if data is None:
            self._lost_at = now
            self._unseat()
            return
        websocket = self._websocket
        self._in_inbox -= len(data)
        websocket.receive_data(data)
        for frame in websocket.events_received():
            if isinstance(frame, Frame) and frame.opcode in DATA_OPCODES:
                piece = bytes(frame.data)
                if not frame.fin:
                    self._pieces += [piece] if piece else []
                elif self._pieces:
                    pieces, self._pieces = self._pieces, []
                    self._take(b"".join([*pieces, piece]), now)
                else:
                    self._take(piece, now)
        if websocket.parser_exc is not None and self._is_heard:
            self._refuse(str(websocket.parser_exc))
        if websocket.writes:
            self._flush()
        if self._is_paused:
            self._throttle()

    def _take(self, data: bytes, now: float) -> None:
        if self._backlog is not None:
            self._backlog.append((data, now))
        elif self._is_heard:
            try:
                self._allowance.spend(len(data), len(self._seats), now)
                message = decode(data)
                if message.hello is None or self._monitor.is_prepared_for(message.hello):
                    self._hear(message, now)
                else:
                    self._backlog = deque()
                    self._admitting = asyncio.create_task(self._admit_later(message, now))
                    self._throttle()
            except RefusedError as refusal:
                self._refuse(str(refusal))

    def _hear(self, message: Message, now: float) -> None:
        if message.hello is not None:
            self._admit(message.hello, now)
        if (report := message.report) is not None:
            if report.rank not in self._seats:
                raise RefusedError(f"rank {report.rank} sent a report before its hello")
            if seat := self._seats[report.rank]:
                seat.run.receive(seat, report, now)

    async def _admit_later(self, message: Message, arrived_at: float) -> None:
        assert message.hello is not None
        try:
            await self._monitor.prepare_for(message.hello)
            self._hear(message, arrived_at)
        except RefusedError as refusal:
            self._refuse(str(refusal))
        finally:
            backlog, self._backlog, self._admitting = self._backlog or (), None, None
            for data, arrived_at in backlog:
                self._take(data, arrived_at)
            self._throttle()
            self._unseat()

    def _admit(self, hello: Hello, now: float) -> None:
        if earlier := self._seats.get(hello.rank):
            earlier.run.disconnect(earlier, now)
        seat = self._seats[hello.rank] = self._monitor.registry.admit(hello, self._send, now)
        if seat is not None:
            seat.hang_up, run = self._hang_up, seat.run
            if len(run.seats) == 1:
                run.link = f"{self._dashboard}/?run={run.snapshot.id}"

    def _unseat(self) -> None:
        """Once the connection is lost, and all that came before has been heard."""
        if self._lost_at is not None and self._backlog is None:
            seats, self._seats = self._seats, {}
            for seat in filter(None, () if self._monitor.closing else seats.values()):
                seat.run.disconnect(seat, self._lost_at)

    def _send(self, reply: Reply) -> None:
        if self._websocket.state is not State.OPEN or self._transport.is_closing():
            return
        if self._transport.get_write_buffer_size() < MAX_UNSENT_FOR_A_RANK * (len(self._seats) + 1):
            if reply.clock_offset_s is not None:
                reply.clock_s = clocks.now()
            given = {name: value for name, value in vars(reply).items() if value is not None}
            self._websocket.send_text(msgspec.json.encode(given))
            self._flush()

    def _flush(self) -> None:
        for data in self._websocket.data_to_send():
            if self._transport.is_closing():
                return
            if data:
                self._transport.write(data)
            elif self._is_heard or self._websocket.close_rcvd is not None:
                self._transport.close()
            else:
                self._transport.write_eof()

    def _hang_up(self) -> None:
        self._close(CloseCode.SERVICE_RESTART)

    def _refuse(self, reason: str) -> None:
        reason = reason.encode(errors="replace")[:MAX_REASON_BYTES].decode(errors="ignore")
        log.warning("closed a rank's connection: %r", reason)
        for seat in filter(None, self._seats.values()):
            seat.run.dismiss(seat)
        self._close(CloseCode.POLICY_VIOLATION, reason)

    def _close(self, code: CloseCode, reason: str = "") -> None:
        """The socket stays open for a while: closed with data unread, it would lose the reason."""
        if self._is_heard:
            self._is_heard = False
            if self._websocket.state is State.OPEN:
                self._websocket.send_close(code, reason)
            self._flush()
            asyncio.get_running_loop().call_later(CLOSING_S, self._transport.abort)
