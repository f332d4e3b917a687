"""A WebSocket that never blocks for long, whatever the server does.

The threaded client of ``websockets`` blocks for good in ``send()`` and ``close()`` when the server
stops reading, and obeys ``http_proxy``. This drives the library's protocol over our own socket.
"""

from __future__ import annotations

import contextlib
import encodings.idna  # noqa: F401  (or the first look-up imports it, perhaps during a fork)
import json
import logging
import select
import socket
import time
from typing import Any

from websockets.client import ClientProtocol
from websockets.exceptions import InvalidStatus
from websockets.frames import Frame, Opcode
from websockets.protocol import State
from websockets.uri import parse_uri

from rankwatch.transport.isolation import above_stdio
from rankwatch.transport.url import URL_HEADER, Address, is_token

CONNECT_TIMEOUT_S = 5.0
#: A ping follows this many reports that got no reply, or else the time that proxies allow.
REPORTS_TO_A_PING, MIN_PING_S, MAX_PING_S = 10, 10.0, 30.0
UNANSWERED_WARN_S = 10.0
#: Also for the handshake, which can take half of this when a large job connects all at once. Ranks
#: that gave up sooner would queue again behind their own abandoned handshakes, for good.
UNANSWERED_DROP_S = 60.0
MAX_REPLY_BYTES = 1 << 16
#: A server that sends more would take the GIL from the job.
MAX_REPLIES_PER_S = 200

_SILENT = logging.Logger("rankwatch.link", logging.CRITICAL + 1)  # outside the job's log tree
#: Unlike select(), it takes any descriptor, and unlike epoll it needs none. Windows lacks it.
_poll = getattr(select, "poll", None)


class LinkError(OSError):
    """The server refused, closed or broke the connection."""


class RefusedError(LinkError):
    """A server is there, but one of the two will not take the other's messages."""


class UnansweredError(LinkError):
    """Something has accepted the connection, so the server is more likely busy than absent."""

    def __init__(self) -> None:
        super().__init__("it does not answer")


class Link:
    def __init__(self, address: Address, job: str, token: str | None) -> None:
        self._address = address
        self._socket: socket.socket | None = None
        self._protocol = ClientProtocol(
            parse_uri(address.ingest_url(job)), max_size=MAX_REPLY_BYTES, logger=_SILENT
        )
        request = self._protocol.connect()
        if address.url.isascii():
            request.headers[URL_HEADER] = address.short_url
        if token:
            if not is_token(token):  # the library's own complaint would quote it
                raise LinkError("the token must be printable ASCII, with no spaces")
            request.headers["Authorization"] = f"Bearer {token}"
        self._protocol.send_request(request)
        self._unsent = bytearray(b"".join(self._protocol.data_to_send()))
        self._pinged_at = self._heard_at = time.monotonic()
        self._answered, self._unechoed = False, 0
        self._second, self._replies = 0, 0
        #: The TLS socket, until its own handshake is over.
        self._securing: Any = None
        self._would_block: tuple[type[Exception], ...] = (BlockingIOError, InterruptedError)

    def open(self) -> None:
        """Blocks for TCP alone. The handshakes go on in ``wait()``."""
        address = self._address
        opened = socket.create_connection((address.host, address.port), CONNECT_TIMEOUT_S)
        self._socket = above_stdio(opened)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.setblocking(False)
        if address.secure:
            import ssl

            self._socket = self._securing = ssl.create_default_context().wrap_socket(
                self._socket, server_hostname=address.host, do_handshake_on_connect=False
            )
            self._would_block += (ssl.SSLWantReadError, ssl.SSLWantWriteError)
        self._pinged_at = time.monotonic()

    @property
    def ready(self) -> bool:
        """The handshake is over and nothing is queued. Reports are state: skip, never pile up."""
        return self._protocol.state is State.OPEN and not self._unsent

    @property
    def is_lagging(self) -> bool:
        """A ping has gone unanswered for a while. A slow handshake is nothing to speak of."""
        return self._unanswered_s() > UNANSWERED_WARN_S and self._protocol.state is State.OPEN

    def _unanswered_s(self) -> float:
        return 0.0 if self._answered else time.monotonic() - self._pinged_at

    def send(self, data: bytes) -> None:
        self._protocol.send_binary(data)
        self._unechoed += 1
        wait_s = MIN_PING_S if self._unechoed >= REPORTS_TO_A_PING else MAX_PING_S
        if self._answered and time.monotonic() - self._heard_at > wait_s:
            self._protocol.send_ping(b"")
            self._pinged_at, self._answered = time.monotonic(), False
        self._flush()

    def wait(self, timeout_s: float, alarm: socket.socket) -> list[dict[str, Any]]:
        """Sleep until the server speaks, the alarm rings or the time is up; give its replies."""
        assert self._socket is not None
        replies = []
        if self._securing is not None:
            self._secure(timeout_s, alarm)
        else:
            if self._unsent:
                self._flush()
            if wait_for(timeout_s, alarm, self._socket, writable=bool(self._unsent)):
                replies = self._receive()
                self._flush()  # the library may have a pong to send
        if not self._answered and self._unanswered_s() > UNANSWERED_DROP_S:
            raise UnansweredError
        return replies

    def finish(self, deadline: float, alarm: socket.socket) -> None:
        """Wait for the server to close: closing first could discard our last report unread."""
        with contextlib.suppress(OSError):
            if self._protocol.state is State.OPEN:
                self._protocol.send_close(1000)
                self._flush()
            while time.monotonic() < deadline:
                self.wait(deadline - time.monotonic(), alarm)
        self.close()

    def close(self) -> None:
        """Safe in a forked child too: ``shutdown()`` would cut the parent off, this does not."""
        if self._socket is not None:
            with contextlib.suppress(OSError):
                self._socket.close()

    def _secure(self, timeout_s: float, alarm: socket.socket) -> None:
        import ssl

        try:
            self._securing.do_handshake()
        except (ssl.SSLWantReadError, ssl.SSLWantWriteError) as wants:
            writable = isinstance(wants, ssl.SSLWantWriteError)
            wait_for(timeout_s, alarm, self._socket, writable=writable)
        else:
            self._securing = None

    def _flush(self) -> None:
        assert self._socket is not None
        self._unsent += b"".join(self._protocol.data_to_send())
        if self._unsent:
            with contextlib.suppress(*self._would_block):
                del self._unsent[: self._socket.send(self._unsent)]

    def _receive(self) -> list[dict[str, Any]]:
        assert self._socket is not None
        try:
            data = self._socket.recv(MAX_REPLY_BYTES)
        except self._would_block:
            return []
        protocol = self._protocol
        if data:
            protocol.receive_data(data)
        else:
            protocol.receive_eof()
        events = protocol.events_received()
        if protocol.handshake_exc is not None:
            raise LinkError(_refusal(protocol.handshake_exc))
        if protocol.close_rcvd is not None and protocol.close_rcvd.reason:
            raise RefusedError(protocol.close_rcvd.reason)
        if not data or protocol.close_rcvd is not None or protocol.parser_exc is not None:
            raise LinkError("it closed the connection")
        self._answered = protocol.state is not State.CONNECTING
        self._heard_at, self._unechoed = time.monotonic(), 0
        if int(self._heard_at) != self._second:
            self._second, self._replies = int(self._heard_at), 0
        self._replies += len(events)
        if self._replies > MAX_REPLIES_PER_S:
            raise RefusedError(f"it sends over {MAX_REPLIES_PER_S} messages a second")
        try:
            replies = [
                json.loads(bytes(event.data))
                for event in events
                if isinstance(event, Frame) and event.opcode in (Opcode.TEXT, Opcode.BINARY)
            ]
        except (ValueError, RecursionError):
            raise LinkError("it does not speak rankwatch's protocol") from None
        return [reply for reply in replies if isinstance(reply, dict)]


def _refusal(error: Exception) -> str:
    """The server's own words, which name the fix, unless it was a proxy that refused."""
    with contextlib.suppress(KeyError, TypeError, ValueError, RecursionError):
        if isinstance(error, InvalidStatus):
            detail = str(json.loads(error.response.body)["detail"]).rstrip(".")
            return f"HTTP {error.response.status_code}: {detail}"
    return str(error)


def wait_for(
    timeout_s: float,
    alarm: socket.socket,
    link: socket.socket | None = None,
    *,
    writable: bool = False,
) -> bool:
    """Sleep until the alarm rings or the link is ready. True if the link has data."""
    timeout_s = max(0.0, timeout_s)
    if _poll is None:
        links = [] if link is None else [link]
        readable = select.select([alarm, *links], links * writable, [], timeout_s)[0]
        rang, has_data = alarm in readable, link in readable
    else:
        poll = _poll()
        poll.register(alarm, select.POLLIN)
        if link is not None:
            poll.register(link, select.POLLIN | select.POLLOUT * writable)
        ready = poll.poll(timeout_s * 1000)
        if not ready:
            return False
        numbers = [number for number, events in ready if events != select.POLLOUT]
        rang, has_data = alarm.fileno() in numbers, link is not None and link.fileno() in numbers
    if rang:
        alarm.recv(64)
    return has_data
