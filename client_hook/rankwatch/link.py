"""A WebSocket that never blocks for long, whatever the server does.

The threaded client of ``websockets`` blocks for good in ``send()`` and ``close()`` when the server
stops reading, and obeys ``http_proxy``. This drives the library's protocol over our own socket.
"""

from __future__ import annotations

import contextlib
import encodings.idna  # noqa: F401  (or the first look-up imports it, perhaps during a fork)
import json
import logging
import selectors
import socket
import time
from typing import Any

from websockets.client import ClientProtocol
from websockets.exceptions import InvalidStatus
from websockets.frames import Frame, Opcode
from websockets.protocol import State
from websockets.uri import parse_uri

from rankwatch.address import URL_HEADER, Address, is_token

CONNECT_TIMEOUT_S = 5.0
PING_EVERY_S = 10.0
UNANSWERED_WARN_S = 5.0
UNANSWERED_DROP_S = 60.0
MAX_REPLY_BYTES = 1 << 16

_SILENT = logging.Logger("rankwatch.link", logging.CRITICAL + 1)  # outside the job's log tree
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)  # needs no descriptor


class LinkError(OSError):
    """The server refused, closed or broke the connection."""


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
        self._unsent = bytearray()
        self._pinged_at = time.monotonic()
        self._answered = True
        self._would_block: tuple[type[Exception], ...] = (BlockingIOError, InterruptedError)

    def open(self) -> None:
        address = self._address
        self._socket = socket.create_connection((address.host, address.port), CONNECT_TIMEOUT_S)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if address.secure:
            import ssl

            context = ssl.create_default_context()
            self._socket = context.wrap_socket(self._socket, server_hostname=address.host)
            self._would_block += (ssl.SSLWantReadError, ssl.SSLWantWriteError)
        self._socket.setblocking(False)
        self._pinged_at = time.monotonic()

    @property
    def ready(self) -> bool:
        """The handshake is over and nothing is queued. Reports are state: skip, never pile up."""
        return self._protocol.state is State.OPEN and not self._unsent

    @property
    def unanswered_s(self) -> float:
        waiting = not self._answered or self._protocol.state is State.CONNECTING
        return time.monotonic() - self._pinged_at if waiting else 0.0

    def send(self, data: bytes) -> None:
        self._protocol.send_binary(data)
        if self._answered and time.monotonic() - self._pinged_at > PING_EVERY_S:
            self._protocol.send_ping(b"")
            self._pinged_at, self._answered = time.monotonic(), False
        self._flush()

    def wait(self, timeout_s: float, alarm: socket.socket) -> list[dict[str, Any]]:
        """Sleep until the server speaks, the alarm rings or the time is up; give its replies."""
        assert self._socket is not None
        self._flush()
        ready = wait_for(timeout_s, alarm, self._socket, writable=bool(self._unsent))
        replies = self._receive() if ready else []
        connecting = self._protocol.state is State.CONNECTING
        if self.unanswered_s > (CONNECT_TIMEOUT_S if connecting else UNANSWERED_DROP_S):
            raise LinkError("it does not answer")
        return replies

    def finish(self, deadline: float, alarm: socket.socket) -> None:
        """Wait for the server to close: closing first could discard our last report unread."""
        with contextlib.suppress(OSError):
            if self._protocol.state is State.OPEN:
                self._protocol.send_close(1000)
            while time.monotonic() < deadline:
                self.wait(deadline - time.monotonic(), alarm)
        self.close()

    def close(self) -> None:
        """Safe in a forked child too: ``shutdown()`` would cut the parent off, this does not."""
        if self._socket is not None:
            with contextlib.suppress(OSError):
                self._socket.close()

    def _flush(self) -> None:
        assert self._socket is not None
        self._unsent += b"".join(self._protocol.data_to_send())
        if self._unsent:
            with contextlib.suppress(*self._would_block):
                # Without the flag, a job that restored SIGPIPE's default would die with the server.
                flags = 0 if self._address.secure else getattr(socket, "MSG_NOSIGNAL", 0)
                del self._unsent[: self._socket.send(self._unsent, flags)]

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
            raise LinkError(protocol.close_rcvd.reason)
        if not data or protocol.close_rcvd is not None or protocol.parser_exc is not None:
            raise LinkError("it closed the connection")
        self._answered = True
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
    with _Selector() as selector:
        selector.register(alarm, selectors.EVENT_READ)
        if link is not None:
            selector.register(link, selectors.EVENT_READ | selectors.EVENT_WRITE * writable)
        ready = selector.select(max(0.0, timeout_s))
    readable = [key.fileobj for key, events in ready if events & selectors.EVENT_READ]
    if alarm in readable:
        alarm.recv(64)
    return link in readable
