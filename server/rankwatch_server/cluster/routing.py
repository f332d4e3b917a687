"""Lets a balancer find the server that judges a run, by trying one after another."""

from __future__ import annotations

import contextlib
import re

import sqlalchemy as sa
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from rankwatch_server.live.monitor import Monitor

#: The balancer's promise to try the next server after a 404.
HEADER = "Rankwatch-Pass-On"
_RUN_PATH = re.compile(r"/api/v1/runs/([^/]+)")


class PassOn:
    def __init__(self, app: ASGIApp, monitor: Monitor) -> None:
        self._app, self._monitor = app, monitor

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] != "lifespan" and (run_id := _run_to_pass_on(HTTPConnection(scope))):
            is_elsewhere = run_id not in self._monitor.registry.runs
            # Without the database, only the run's own server can answer.
            with contextlib.suppress(sa.exc.SQLAlchemyError):
                is_elsewhere = await self._monitor.other_judge(run_id) is not None
            if is_elsewhere:
                app = JSONResponse({"detail": "Another server judges this run."}, 404)
        await app(scope, receive, send)


def _run_to_pass_on(connection: HTTPConnection) -> str | None:
    if HEADER not in connection.headers:
        return None
    if connection.scope["path"] == "/api/v1/live":
        return connection.query_params.get("run")
    found = _RUN_PATH.match(connection.scope["path"])
    return found[1] if found else None
