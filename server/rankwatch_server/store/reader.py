"""Queries. They block, so they are called off the event loop."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass

import sqlalchemy as sa

from rankwatch_server.alerts.lifecycle import KEPT_ALERTS, AlertRecord
from rankwatch_server.diagnosis.findings import ENDED_STATES
from rankwatch_server.store import records
from rankwatch_server.store.records import MAX_LEVEL, SavedRun
from rankwatch_server.store.tables import alerts, runs, snapshots, ticks
from rankwatch_server.views import models
from rankwatch_server.views.history import Series

#: An alert with its job and its run.
PlacedAlert = tuple[str, str, AlertRecord]


@dataclass(frozen=True)
class RunFilter:
    job: str | None = None
    states: Collection[str] = ()
    search: str | None = None

    def accepts(self, run: models.Run) -> bool:
        return (
            self.job in (None, run.job)
            and (not self.states or run.state in self.states)
            and (
                not self.search
                or self.search.lower() in run.job.lower()
                or run.id.startswith(self.search)
            )
        )


@dataclass(frozen=True)
class AlertFilter:
    id: str | None = None
    job: str | None = None
    run: str | None = None
    state: str | None = None
    severity: str | None = None
    kind: str | None = None
    since: float | None = None

    def accepts(self, job: str, run: str, alert: AlertRecord) -> bool:
        state = "firing" if alert.resolved_at is None else "resolved"
        actual = (alert.id, job, run, state, alert.finding.severity, alert.finding.kind)
        return alert.fired_at >= (self.since or 0.0) and all(
            wanted in (None, value)
            for wanted, value in zip(self.columns().values(), actual, strict=True)
        )

    def columns(self) -> dict[str, str | None]:
        return {
            name: getattr(self, name) for name in ("id", "job", "run", "state", "severity", "kind")
        }


class Reader:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine

    def runs(self, wanted: RunFilter, but: Collection[str], limit: int) -> list[models.Run]:
        query = sa.select(runs.c.summary).where(runs.c.id.not_in(but))
        if wanted.job is not None:
            query = query.where(runs.c.job == wanted.job)
        if wanted.states:
            query = query.where(runs.c.state.in_(wanted.states))
        if wanted.search:
            in_job = runs.c.job.icontains(wanted.search, autoescape=True)
            query = query.where(in_job | runs.c.id.startswith(wanted.search, autoescape=True))
        with self._engine.connect() as connection:
            found = connection.scalars(query.order_by(runs.c.started_at.desc()).limit(limit))
            return [models.Run.model_validate_json(summary) for summary in found]

    def alerts(self, wanted: AlertFilter, but: Collection[str], limit: int) -> list[PlacedAlert]:
        query = sa.select(alerts.c.job, alerts.c.run, alerts.c.data).where(alerts.c.id.not_in(but))
        for name, value in wanted.columns().items():
            if value is not None:
                query = query.where(alerts.c[name] == value)
        if wanted.since is not None:
            query = query.where(alerts.c.fired_at >= wanted.since)
        query = query.order_by(alerts.c.fired_at.desc(), alerts.c.id.desc()).limit(limit)
        with self._engine.connect() as connection:
            rows = connection.execute(query).all()
        found = [(job, run, records.unpack(data, AlertRecord)) for job, run, data in rows]
        for _, _, alert in found:
            alert.stored = True
        return found

    def run(self, run_id: str) -> tuple[SavedRun, list[AlertRecord]] | None:
        with self._engine.connect() as connection:
            data = connection.scalar(sa.select(snapshots.c.data).where(snapshots.c.run == run_id))
        if data is None:
            return None
        latest = self.alerts(AlertFilter(run=run_id), (), KEPT_ALERTS)
        return records.unpack(data, SavedRun), [alert for _, _, alert in reversed(latest)]

    def unfinished_runs(self) -> list[str]:
        """Runs that had not ended, or whose alerts were firing, when the server stopped."""
        live = sa.select(runs.c.id).where(runs.c.state.not_in(ENDED_STATES))
        firing = sa.select(alerts.c.run).where(alerts.c.state == "firing")
        with self._engine.connect() as connection:
            return list(connection.scalars(sa.union(live, firing)))

    def series(self, run_id: str, column: str, since: float, until: float, points: int) -> Series:
        """At most about that many rows, evenly spaced, and always the newest."""
        level = min(MAX_LEVEL, math.ceil(math.log2(max(1.0, (until - since) / points))))
        rows = sa.select(ticks.c.at, ticks.c[column]).where(ticks.c.run == run_id)
        spaced = rows.where(ticks.c.level.in_(range(level, MAX_LEVEL + 1)))
        # Every other row has level 0, so the newest is either the last of those or the next.
        finest = sa.select(sa.func.max(ticks.c.at)).where(ticks.c.run == run_id, ticks.c.level == 0)
        with self._engine.connect() as connection:
            within = connection.execute(spaced.where(ticks.c.at.between(since, until)))
            found = {row[0]: row[1] for row in within}
            last = connection.scalar(finest.where(ticks.c.at.between(since, until)))
            if last is None:  # thinned, so there are few rows
                last = max(found, default=None)
            if level and last is not None:
                tail = rows.where(ticks.c.level.in_(range(level)), ticks.c.at.between(last, until))
                newest = connection.execute(tail.order_by(ticks.c.at.desc()).limit(1))
                found.update({row[0]: row[1] for row in newest})
        return [(at, records.unpack_counts(found[at])) for at in sorted(found)]
