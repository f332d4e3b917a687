"""Gives the routes their own paths, whether or not a proxy has taken its prefix off."""

from __future__ import annotations

from urllib.parse import quote, unquote, urlsplit

from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send

#: A prefix that starts like one of our own paths cannot be told from it, so the proxy must drop it.
_OWN = ("/api/", "/static/", "/metrics/", "/healthz/")


def prefix_of(public_url: str | None) -> str:
    prefix = unquote(urlsplit(public_url or "").path)
    return "" if f"{prefix}/".startswith(_OWN) else prefix


def own_path(path: str, prefix: str) -> str:
    """The router would answer a trailing slash with a redirect that lacks the prefix."""
    return path.removeprefix(prefix if path.startswith(f"{prefix}/") else "").rstrip("/") or "/"


class WithoutPrefix:
    def __init__(self, app: ASGIApp, public_url: str | None) -> None:
        self._app, self._prefix = app, prefix_of(public_url)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app, prefix = self._app, self._prefix
        if path := scope.get("path"):
            if path == prefix and scope["type"] == "http":
                # The page's URLs are relative, and need the slash.
                query = scope["query_string"].decode("latin-1")
                app = RedirectResponse(f"{quote(prefix)}/?{query}".rstrip("?"))
            scope["path"] = own_path(path, prefix)
        await app(scope, receive, send)
