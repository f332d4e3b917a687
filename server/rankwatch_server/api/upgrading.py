"""Takes the WebSockets of ranks that may enter. All others go through the application."""

from __future__ import annotations

import asyncio
import logging
from typing import Any
from urllib.parse import unquote

from fastapi import APIRouter, WebSocket
from fastapi.responses import JSONResponse
from starlette.requests import HTTPConnection
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.http11 import Request
from websockets.server import ServerProtocol

from rankwatch.transport.url import URL_HEADER
from rankwatch_server.api.access.gate import Guard
from rankwatch_server.api.context import CurrentMonitor
from rankwatch_server.api.ingest import RankSocket
from rankwatch_server.api.prefix import own_path, prefix_of
from rankwatch_server.live.limits import MAX_MESSAGE_BYTES
from rankwatch_server.live.monitor import Monitor

router = APIRouter()

INGEST_PATH = "/api/v1/ingest"
_SILENT = logging.Logger("rankwatch.ingest", logging.CRITICAL + 1)


@router.websocket(INGEST_PATH)
async def turn_away(socket: WebSocket, monitor: CurrentMonitor) -> None:
    """A rank gets past the gate and as far as this only if there was no room for it."""
    await socket.send_denial_response(JSONResponse({"detail": monitor.registry.room.problem}, 503))


def websocket_protocol(monitor: Monitor, guard: Guard) -> type[asyncio.Protocol]:
    """For uvicorn's ``ws`` option. It is given each upgrade's request in one piece."""
    public_url = monitor.settings.public_url
    prefix = prefix_of(public_url)

    def accept(data: bytes, listed: set[Any]) -> RankSocket | None:
        websocket = ServerProtocol(max_size=MAX_MESSAGE_BYTES, logger=_SILENT)
        websocket.receive_data(data)
        request = next(iter(websocket.events_received()), None)
        if not isinstance(request, Request):
            return None
        path = own_path(unquote(request.path.partition("?")[0]), prefix)
        if path != INGEST_PATH or guard.refusal(asking := _connection(path, request)):
            return None
        response = websocket.accept(request)
        if response.status_code != 101 or not monitor.registry.room.enter():
            return None
        websocket.send_response(response)
        # Without a public URL, the way by which the job reaches the server is the best guess.
        url = public_url or asking.headers.get(URL_HEADER) or f"http://{asking.headers.get('Host')}"
        return RankSocket(monitor, websocket, url, listed)

    class Upgrade(asyncio.Protocol):
        def __init__(self, **options: Any) -> None:
            self._options = options
            self._taker: asyncio.Protocol = asyncio.Protocol()

        def connection_made(self, transport: asyncio.BaseTransport) -> None:
            self._transport = transport

        def data_received(self, data: bytes) -> None:
            if self._options:
                options, self._options = self._options, {}
                rank = accept(data, options["server_state"].connections)
                self._taker = rank or WebSocketsSansIOProtocol(**options)
                self._taker.connection_made(self._transport)
                if rank is not None:
                    return
            self._taker.data_received(data)

        def connection_lost(self, exc: Exception | None) -> None:
            self._taker.connection_lost(exc)

        def pause_writing(self) -> None:
            self._taker.pause_writing()

        def resume_writing(self) -> None:
            self._taker.resume_writing()

    return Upgrade


def _connection(path: str, request: Request) -> HTTPConnection:
    headers = [
        (name.lower().encode(), value.encode("latin-1", "surrogateescape"))
        for name, value in request.headers.raw_items()
    ]
    return HTTPConnection({"type": "websocket", "path": path, "headers": headers})
