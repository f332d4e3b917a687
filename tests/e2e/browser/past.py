"""Runs with a past of minutes, simulated on an injected clock and then imported."""

import time
import uuid

from tests.support.simulation import Timeline


def simulated(script, world_size=3, *, ago_s=3600, **options):
    options.setdefault("name", f"past-{uuid.uuid4().hex[:6]}")
    return Timeline(script, world_size, start=float(int(time.time() - ago_s)), **options)


def imported(server, timeline):
    reply = server.http.post("/api/v1/runs/import", content=timeline.export())
    return reply.raise_for_status().json()
