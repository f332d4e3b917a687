"""Serves the dashboard's files, and the Plotly that ships in its Python package."""

from __future__ import annotations

import importlib.util
from pathlib import Path
from typing import Any

from fastapi import FastAPI
from fastapi.responses import FileResponse, Response
from fastapi.staticfiles import StaticFiles

from rankwatch_server import resources

#: File names carry no version, so a browser must ask whether its copy is current.
_REVALIDATE = {"Cache-Control": "no-cache"}


class _Files(StaticFiles):
    def file_response(self, *args: Any, **kwargs: Any) -> Response:
        response = super().file_response(*args, **kwargs)
        response.headers.update(_REVALIDATE)
        return response


def mount(app: FastAPI) -> None:
    frontend = resources.folder("frontend")
    plotly = importlib.util.find_spec("plotly")  # found, not imported: importing it takes a second
    assert plotly is not None
    assert plotly.origin is not None

    @app.get("/", include_in_schema=False)
    async def index() -> FileResponse:
        return FileResponse(frontend / "index.html", headers=_REVALIDATE)

    app.mount("/static/vendor", _Files(directory=Path(plotly.origin).parent / "package_data"))
    app.mount("/static", _Files(directory=frontend))
