"""The gate in front of every route and WebSocket. A new route is closed unless it is named here."""

from __future__ import annotations

import logging

from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from rankwatch_server.api.access import credentials
from rankwatch_server.api.access.hosts import Hosts
from rankwatch_server.settings import Settings

log = logging.getLogger("rankwatch")

MAX_LOGGED = 32
MAX_QUOTED = 80
_ALLOW_IT = "name it in the server's --allowed-host (RANKWATCH_ALLOWED_HOST) or --public-url."
_NO_TOKEN = "This server needs its token: set RANKWATCH_TOKEN, or send Authorization: Bearer."
_WRONG_TOKEN = "That is not this server's token: check RANKWATCH_TOKEN."


class Gate:
    """Plain ASGI, since middleware for HTTP never sees a WebSocket."""

    def __init__(self, app: ASGIApp, guard: Guard) -> None:
        self._app, self._guard = app, guard

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_request = scope["type"] != "lifespan"
        refusal = self._guard.refusal(HTTPConnection(scope)) if is_request else None
        # To a WebSocket's handshake too, the refusal is an HTTP response with the reason in it.
        await (refusal or self._app)(scope, receive, send)


class Guard:
    """``exposed`` says that the server listens beyond loopback."""

    def __init__(self, settings: Settings, *, exposed: bool) -> None:
        self._token, self._exposed = settings.token, exposed
        self._hosts = Hosts(settings, exposed=exposed)
        self._logged: set[str] = set()

    def refusal(self, connection: HTTPConnection) -> JSONResponse | None:
        headers, token = connection.headers, self._token
        host, origin = headers.get("Host", ""), headers.get("Origin")
        has_bearer = token is not None and credentials.has_bearer(connection, token)
        # Nodes know a server by many names, and a page that has borrowed one has no token.
        if not (self._exposed and has_bearer) and not self._hosts.accepts_host(host):
            return self._forbidden("Host", host)
        if origin is not None and not self._hosts.accepts_origin(origin, host):
            return self._forbidden("Origin", origin)
        if token is None or has_bearer or _is_open(connection.scope):
            return None
        if credentials.has_cookie(connection, token):
            return None
        detail = _WRONG_TOKEN if "Authorization" in headers else _NO_TOKEN
        return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})

    def _forbidden(self, header: str, value: str) -> JSONResponse:
        detail = f"The {header} {value[:MAX_QUOTED]!r} is not allowed: {_ALLOW_IT}"
        if detail not in self._logged and len(self._logged) < MAX_LOGGED:  # clients retry for good
            self._logged.add(detail)
            log.warning("refused a request. %s", detail)
        return JSONResponse({"detail": detail}, 403)


def _is_open(scope: Scope) -> bool:
    """The dashboard's files hold no data, and must load for anybody to sign in."""
    path: str = scope["path"]
    reads = scope.get("method") in ("GET", "HEAD")
    return reads and (path in ("/", "/healthz") or path.startswith("/static/"))
