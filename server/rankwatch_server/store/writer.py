"""The one thread that writes. Nothing waits for it, and a failed batch is tried again."""

from __future__ import annotations

import contextlib
import logging
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, field

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from rankwatch_server.alerts.lifecycle import AlertRecord
from rankwatch_server.store import records, tables
from rankwatch_server.store.database import reason
from rankwatch_server.store.notices import StoredNotice
from rankwatch_server.store.records import Row, SavedRun, Tick
from rankwatch_server.views import models

log = logging.getLogger("rankwatch")

BATCH_EVERY_S = 0.5
MAX_WAITING_TICKS = 2000


@dataclass
class _Batch:
    runs: dict[str, Row] = field(default_factory=dict)
    snapshots: dict[str, SavedRun] = field(default_factory=dict)
    alerts: dict[str, Row] = field(default_factory=dict)
    ticks: deque[Tick] = field(default_factory=lambda: deque(maxlen=MAX_WAITING_TICKS))
    callbacks: dict[str, Callable[[], None]] = field(default_factory=dict)
    #: None deletes the notice.
    notices: dict[str, Row | None] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.runs or self.snapshots or self.alerts or self.ticks or self.notices)

    def followed_by(self, later: _Batch) -> _Batch:
        self.ticks.extend(later.ticks)
        return _Batch(
            self.runs | later.runs,
            self.snapshots | later.snapshots,
            self.alerts | later.alerts,
            self.ticks,
            self.callbacks | later.callbacks,
            self.notices | later.notices,
        )


class Writer:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        self._batch = _Batch()
        self._lock = threading.RLock()
        self._writing = threading.Lock()
        self._urgent = threading.Event()
        self._closing = False
        self._thread = threading.Thread(target=self._run, name="writer", daemon=True)
        #: Why the last batch could not be written.
        self.problem: str | None = None

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._closing = True
        self._urgent.set()
        self._thread.join(10)

    def put_summary(self, run: models.Run) -> None:
        row = records.run_row(run)
        with self._lock:
            self._batch.runs[run.id] = row

    def put_snapshot(self, run: SavedRun) -> None:
        with self._lock:
            self._batch.snapshots[run.snapshot.id] = run

    def put_alert(self, job: str, run: str, alert: AlertRecord) -> None:
        """``alert.stored`` turns true once it is committed."""
        row = records.alert_row(job, run, alert)
        with self._lock:
            self._batch.alerts[alert.id] = row
            self._batch.callbacks[alert.id] = lambda: setattr(alert, "stored", True)

    def put_tick(self, tick: Tick) -> None:
        with self._lock:
            self._batch.ticks.append(tick)

    def put_notice(self, notice: StoredNotice, committed: Callable[[], None] | None = None) -> None:
        with self._lock:
            self._batch.notices[notice.id] = asdict(notice)
            if committed is not None:
                self._batch.callbacks[notice.id] = committed

    def delete_notices(self, ids: Iterable[str]) -> None:
        with self._lock:
            self._batch.notices.update(dict.fromkeys(ids))

    @contextlib.contextmanager
    def together(self) -> Iterator[None]:
        """What is put meanwhile is committed in one transaction."""
        with self._lock:
            yield

    def hurry(self) -> None:
        self._urgent.set()

    def flush(self) -> None:
        with self._writing:
            with self._lock:
                batch, self._batch = self._batch, _Batch()
            if batch:
                self._try_to_write(batch)

    def _run(self) -> None:
        while True:
            self._urgent.wait(BATCH_EVERY_S)
            self._urgent.clear()
            closing = self._closing
            self.flush()
            if closing:
                return

    def _try_to_write(self, batch: _Batch) -> None:
        try:
            self._write(batch)
        except sa.exc.SQLAlchemyError as error:
            if self.problem is None:
                log.error("cannot write to the database: %s", reason(error))
            self.problem = f"Cannot write to the database ({reason(error)}). Live alerts go on."
            with self._lock:
                self._batch = batch.followed_by(self._batch)
            return
        if self.problem is not None:
            log.warning("writing to the database again")
        self.problem = None
        for committed in batch.callbacks.values():
            committed()

    def _write(self, batch: _Batch) -> None:
        snapshots = [records.snapshot_row(run) for run in batch.snapshots.values()]
        ticks = [records.tick_row(tick) for tick in batch.ticks]
        with self._engine.begin() as connection:
            _upsert(connection, tables.runs, list(batch.runs.values()))
            _upsert(connection, tables.snapshots, snapshots)
            _upsert(connection, tables.alerts, _compressed(batch.alerts))
            _upsert(connection, tables.ticks, ticks)
            _upsert(connection, tables.notices, list(filter(None, batch.notices.values())))
            if gone := [{"gone": key} for key, row in batch.notices.items() if row is None]:
                named = tables.notices.c.id == sa.bindparam("gone")
                connection.execute(tables.notices.delete().where(named), gone)


def _compressed(rows: dict[str, Row]) -> list[Row]:
    return [records.compressed(row) for row in rows.values()]


def _upsert(connection: sa.Connection, table: sa.Table, rows: list[Row]) -> None:
    if rows:
        insert = (sqlite.insert if connection.dialect.name == "sqlite" else postgresql.insert)(
            table
        )
        changed = {c.name: insert.excluded[c.name] for c in table.columns if not c.primary_key}
        keys = list(table.primary_key.columns)
        connection.execute(insert.on_conflict_do_update(index_elements=keys, set_=changed), rows)
