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
        #: Messages that follow a hello whose run is yet to be fetched.
        self._backlog: deque[bytes] | None = None
        self._admitting: asyncio.Task[None] | None = None
        self._is_heard, self._is_lost = True, False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = typing.cast(asyncio.Transport, transport)
        self._listed.add(self)
        self._flush()

    def data_received(self, data: bytes) -> None:
        websocket = self._websocket
        websocket.receive_data(data)
        for frame in websocket.events_received():
            if isinstance(frame, Frame) and frame.opcode in DATA_OPCODES:
                piece = bytes(frame.data)
                if not frame.fin:
                    self._pieces += [piece] if piece else []
                elif self._pieces:
                    pieces, self._pieces = self._pieces, []
                    self._take(b"".join([*pieces, piece]))
                else:
                    self._take(piece)
        if websocket.parser_exc is not None and self._is_heard:
            self._refuse(str(websocket.parser_exc))
        if websocket.writes:
            self._flush()

    def pause_writing(self) -> None:
        """A peer that sends pings and reads nothing must not fill our memory with pongs."""
        self._transport.pause_reading()

    def resume_writing(self) -> None:
        if self._backlog is None:
            self._transport.resume_reading()

    def connection_lost(self, exc: Exception | None) -> None:
        self._is_lost = True
        self._listed.discard(self)
        self._monitor.registry.room.leave()
        if self._backlog is None:
            self._unseat()

    def shutdown(self) -> None:
        """Called by uvicorn when the server stops."""
        self._close(CloseCode.SERVICE_RESTART)
        self._transport.close()

    def _take(self, data: bytes) -> None:
        if self._backlog is not None:
            self._backlog.append(data)
        elif self._is_heard:
            try:
                now = clocks.now()
                self._allowance.spend(len(data), len(self._seats), now)
                message = decode(data)
                if message.hello is None or self._monitor.is_prepared_for(message.hello):
                    self._hear(message, now)
                else:
                    self._backlog = deque()
                    self._transport.pause_reading()
                    self._admitting = asyncio.create_task(self._admit_later(message))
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

    async def _admit_later(self, message: Message) -> None:
        assert message.hello is not None
        try:
            await self._monitor.prepare_for(message.hello)
            self._hear(message, clocks.now())
        except RefusedError as refusal:
            self._refuse(str(refusal))
        except BaseException:
            self._is_heard = False
            self._transport.abort()
            raise
        finally:
            self._catch_up()

    def _catch_up(self) -> None:
        backlog, self._backlog, self._admitting = self._backlog or (), None, None
        for data in backlog:
            self._take(data)
        if self._backlog is None and self._is_lost:
            self._unseat()
        elif self._backlog is None and not self._transport.is_closing():
            self._transport.resume_reading()

    def _admit(self, hello: Hello, now: float) -> None:
        if earlier := self._seats.get(hello.rank):
            earlier.run.disconnect(earlier, now)
        seat = self._seats[hello.rank] = self._monitor.registry.admit(hello, self._send, now)
        if seat is not None:
            seat.hang_up, run = self._hang_up, seat.run
            if len(run.seats) == 1:
                run.link = f"{self._dashboard}/?run={run.snapshot.id}"

    def _unseat(self) -> None:
        seats, self._seats = self._seats, {}
        for seat in filter(None, () if self._monitor.closing else seats.values()):
            seat.run.disconnect(seat, clocks.now())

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
