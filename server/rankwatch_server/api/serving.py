"""Runs the application on uvicorn."""

from __future__ import annotations

import errno
import socket
from collections.abc import Callable

import uvicorn

from rankwatch.address import Address
from rankwatch_server.api.app import create_app
from rankwatch_server.live.decoding import MAX_MESSAGE_BYTES
from rankwatch_server.live.monitor import Monitor
from rankwatch_server.settings import Settings
from rankwatch_server.store.database import open_database

BACKLOG = 8192


class ListenError(Exception):
    """The address cannot be bound. The message is one line, for people."""


class Server(uvicorn.Server):
    """Binds and migrates when it is made, so that either fails before anything has started."""

    def __init__(self, settings: Settings) -> None:
        self._listener = _listen(settings.host, settings.port)
        self.monitor = Monitor(settings, open_database(settings.db))
        host = socket.gethostname() if settings.host in ("0.0.0.0", "::") else settings.host
        self.url = Address(host, self._listener.getsockname()[1]).url
        config = uvicorn.Config(
            create_app(self.monitor),
            ws="websockets-sansio",
            ws_max_size=MAX_MESSAGE_BYTES,
            ws_per_message_deflate=False,
            # A frozen rank answers no ping, and must stay stalled rather than turn into gone.
            ws_ping_interval=None,
            ws_ping_timeout=None,
            backlog=BACKLOG,
            log_config=None,
            log_level="warning",
            access_log=False,
            timeout_graceful_shutdown=3,
        )
        super().__init__(config)
        self.before_shutdown: Callable[[], None] = lambda: None

    def serve_forever(self) -> None:
        self.run([self._listener])

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self.monitor.closing = True
        self.before_shutdown()
        await super().shutdown(sockets)


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0][0]
        return socket.create_server((host, port), family=family, backlog=BACKLOG)
    except (OSError, UnicodeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise ListenError(
                f"port {port} is in use: stop the other server, or choose a port with --port"
            ) from None
        reason = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise ListenError(f"cannot listen on {host}:{port}: {reason}") from None
