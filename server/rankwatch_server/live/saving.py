"""Hands a run to the writer."""

from __future__ import annotations

from collections.abc import Iterable

from rankwatch_server.alerts.lifecycle import AlertRecord
from rankwatch_server.live.run import LiveRun
from rankwatch_server.store.database import StoreError, open_database
from rankwatch_server.store.writer import Writer


def save(writer: Writer, run: LiveRun, now: float, changed: Iterable[AlertRecord] = ()) -> None:
    snapshot = run.snapshot
    if not snapshot.ranks:
        return
    for alert in {*run.book.firing, *changed}:
        writer.put_alert(snapshot.job, snapshot.id, alert)
    save_summary(writer, run, now)
    writer.put_snapshot(run.saved())


def save_summary(writer: Writer, run: LiveRun, now: float) -> None:
    """The run's row in the lists, which other servers show."""
    if not run.snapshot.ranks:
        return
    summary = run.summary(now + 1.0)  # with the alerts that are about to be published
    if summary.alert is not None:
        stored = summary.alert.model_copy(update={"stored": True})
        summary = summary.model_copy(update={"alert": stored})
    writer.put_summary(summary)


def store_ended(run: LiveRun, now: float, db: str) -> None:
    """For a run that no server has watched, so that none would resolve its alerts."""
    for alert in run.book.firing:
        alert.resolved_at = now
    writer = Writer(open_database(db))
    writer.start()
    save(writer, run, now, run.book.alerts)
    writer.close()
    if writer.problem is not None:
        raise StoreError(writer.problem.partition(". ")[0])
