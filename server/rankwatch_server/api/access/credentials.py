"""How a client shows the token: in a header, or by the cookie that signing in gives a browser."""

from __future__ import annotations

import hmac
import zlib

from fastapi import APIRouter, Request, Response
from starlette.requests import HTTPConnection

from rankwatch_server.api.context import CurrentMonitor

router = APIRouter(tags=["server"])

COOKIE_LIFE_S = 30 * 24 * 3600


def has_bearer(connection: HTTPConnection, token: str) -> bool:
    scheme, _, given = connection.headers.get("Authorization", "").partition(" ")
    return scheme.lower() == "bearer" and _same(given.strip(), token)


def has_cookie(connection: HTTPConnection, token: str) -> bool:
    return _same(connection.cookies.get(_cookie_name(connection), ""), _cookie_value(token))


@router.post("/sign-in", status_code=204)
async def sign_in(request: Request, monitor: CurrentMonitor) -> Response:
    """Gives a browser a cookie that stands for the token, on WebSockets too."""
    response, token = Response(status_code=204), monitor.settings.token
    if token is not None:
        response.set_cookie(
            _cookie_name(request),
            _cookie_value(token),
            max_age=COOKIE_LIFE_S,
            path=None,  # the browser then takes this URL's folder, whatever a proxy's prefix is
            secure=request.headers.get("Origin", str(request.url)).startswith("https:"),
            httponly=True,
            samesite="strict",
        )
    return response


@router.post("/sign-out", status_code=204)
async def sign_out(request: Request) -> Response:
    """Takes that cookie from this browser."""
    response = Response(status_code=204)
    response.set_cookie(_cookie_name(request), max_age=0, path=None, samesite="strict")
    return response


def _cookie_name(connection: HTTPConnection) -> str:
    """Cookies know no ports, and two servers on one machine must not sign each other out."""
    return f"rankwatch-{zlib.crc32(connection.headers.get('Host', '').encode()):08x}"


def _cookie_value(token: str) -> str:
    """Derived, so that it outlasts a restart, ends with the token, and does not reveal it."""
    return hmac.new(token.encode(), b"rankwatch browser", "sha256").hexdigest()


def _same(given: str, wanted: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), wanted.encode())
