"""Runs the application on uvicorn."""

from __future__ import annotations

import errno
import ipaddress
import socket
from collections.abc import Callable
from types import FrameType
from typing import Any

import uvicorn

from rankwatch.transport.url import Address
from rankwatch_server.api.access import tokens
from rankwatch_server.api.access.gate import Guard
from rankwatch_server.api.app import create_app
from rankwatch_server.ingest import capacity
from rankwatch_server.ingest.limits import MAX_MESSAGE_BYTES
from rankwatch_server.ingest.upgrade import websocket_protocol
from rankwatch_server.live.monitor import Monitor
from rankwatch_server.settings import Settings
from rankwatch_server.store.database import StoreError, claim_for_a_server, open_database

BACKLOG = 8192
WEBSOCKETS: dict[str, Any] = {
    "ws_max_size": MAX_MESSAGE_BYTES,
    "ws_per_message_deflate": False,
    "ws_ping_interval": None,
    "ws_ping_timeout": None,
}
_LOOPBACK_OF_WILDCARD = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class ListenError(Exception):
    """The address cannot be bound. The message is one line, for people."""


class Server(uvicorn.Server):
    """Binds and migrates when it is made, so that either fails before anything has started."""

    def __init__(self, settings: Settings) -> None:
        host = settings.host.strip("[]")
        self._listener = _listen(host, settings.port)
        # What was bound decides, not what was typed: a name may stand for any address.
        bound, port = self._listener.getsockname()[:2]
        exposed = self.is_exposed = not ipaddress.ip_address(bound).is_loopback
        try:
            database = open_database(settings.db)
            self._claim = claim_for_a_server(database)
        except StoreError:
            self._listener.close()
            raise
        self.token, self.token_is_new = tokens.choose(settings, exposed=exposed)
        loopback = _LOOPBACK_OF_WILDCARD.get(bound)
        #: For other machines, for this one, and for people.
        self.url = Address(socket.gethostname() if loopback else host, port).url
        self.local_url = Address(loopback or host, port).url
        self.public_url = settings.public_url or self.url
        self.monitor = Monitor(settings.model_copy(update={"token": self.token}), database)
        guard = Guard(self.monitor.settings, exposed=exposed)
        config = uvicorn.Config(
            create_app(self.monitor, guard),
            ws=websocket_protocol(self.monitor, guard),
            **WEBSOCKETS,
            backlog=BACKLOG,
            log_config=None,
            log_level="warning",
            access_log=False,
            timeout_graceful_shutdown=3,
        )
        super().__init__(config)
        self.before_shutdown: Callable[[], None] = lambda: None
        self.outlives_signals = False

    def link(self, query: str = "") -> str:
        """To print. A new token rides in the fragment, which reaches no proxy's log."""
        rest = query + (f"#token={self.token}" if self.token_is_new else "")
        return f"{self.public_url}/{rest}" if rest else self.public_url

    def serve_forever(self) -> None:
        self.run([self._listener])

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        if not self.outlives_signals:
            super().handle_exit(sig, frame)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        self.monitor.registry.room.fit_to(capacity.prepare_process())
        await super().startup(sockets)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self.monitor.closing = True
        self.before_shutdown()
        await super().shutdown(sockets)


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0][0]
        both = host == "::" and socket.has_dualstack_ipv6()
        return socket.create_server(
            (host, port), family=family, backlog=BACKLOG, dualstack_ipv6=both
        )
    except (OSError, UnicodeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise ListenError(
                f"port {port} is in use: stop the other server, or choose a port with --port"
            ) from None
        reason = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise ListenError(f"cannot listen on {host}:{port}: {reason}") from None
