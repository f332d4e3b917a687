"""For ``rankwatch run``: whom to look at, what it saw, and which node has the last word."""

from __future__ import annotations

import msgspec
from fastapi import APIRouter, HTTPException, Request

from rankwatch_server.api.context import NOT_FOUND, CurrentMonitor, CurrentRun
from rankwatch_server.ingest import clocks
from rankwatch_server.ingest.decoding import decode_sightings
from rankwatch_server.ingest.limits import MAX_MESSAGE_BYTES
from rankwatch_server.live import witnesses
from rankwatch_server.views import models

router = APIRouter(prefix="/runs", tags=["launchers"])


@router.get("/{run_id}/suspects", responses=NOT_FOUND)
async def list_suspects(run: CurrentRun) -> models.Suspects:
    """Ranks that are silent or have just vanished."""
    return models.Suspects(ranks=[facts.rank for facts in witnesses.suspects(run, clocks.now())])


@router.post("/{run_id}/sightings", status_code=204, responses=NOT_FOUND)
async def add_sightings(monitor: CurrentMonitor, run: CurrentRun, request: Request) -> None:
    """The body is a list of `rankwatch.protocol.Sighting`."""
    body = bytearray()
    async for part in request.stream():
        body += part
        if len(body) > MAX_MESSAGE_BYTES:
            raise HTTPException(413, f"Sightings may take {MAX_MESSAGE_BYTES} bytes at most.")
    try:
        sightings = decode_sightings(bytes(body))
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise HTTPException(400, f"This is no list of sightings: {error}") from None
    if monitor.registry.runs.get(run.snapshot.id) is not run:
        raise HTTPException(409, "This server does not judge that run any more.")
    for seen in sightings:
        run.take_sighting(seen, clocks.now())


@router.post("/{run_id}/closing", responses=NOT_FOUND)
async def close_run(run: CurrentRun, stop: bool = False) -> models.Closing:
    """With `stop`, each of the job's commands that has `--stop-on-hang` ends its own ranks."""
    return models.Closing(is_first=run.close(stop=stop))
