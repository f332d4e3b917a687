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
#: While the database is down, the oldest history beyond this is dropped.
MAX_WAITING_TICK_BYTES = 128 << 20
#: What a tick's objects take, beside its arrays.
TICK_OVERHEAD_BYTES = 800

#: Gives the jobs that may be written in this transaction, or None if all may.
Fence = Callable[[sa.Connection], set[str] | None]


@dataclass
class _Batch:
    runs: dict[str, Row] = field(default_factory=dict)
    snapshots: dict[str, SavedRun] = field(default_factory=dict)
    alerts: dict[str, Row] = field(default_factory=dict)
    ticks: deque[Tick] = field(default_factory=deque)
    tick_bytes: int = 0
    #: By the id of an alert or a notice, with its job.
    callbacks: dict[str, tuple[str, Callable[[], None]]] = field(default_factory=dict)
    notices: dict[str, Row] = field(default_factory=dict)
    #: The job of each notice to delete.
    gone_notices: dict[str, str] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return any(
            (self.runs, self.snapshots, self.alerts, self.ticks, self.notices, self.gone_notices)
        )

    def add_tick(self, tick: Tick) -> None:
        self.ticks.append(tick)
        self.tick_bytes += _size(tick)
        while self.tick_bytes > MAX_WAITING_TICK_BYTES:
            self.tick_bytes -= _size(self.ticks.popleft())

    def add(self, later: _Batch) -> None:
        self.runs |= later.runs
        self.snapshots |= later.snapshots
        self.alerts |= later.alerts
        self.callbacks |= later.callbacks
        self.notices |= later.notices
        self.gone_notices |= later.gone_notices
        for tick in later.ticks:
            self.add_tick(tick)

    def only(self, jobs: set[str], foreign_runs: set[str]) -> _Batch:
        return _Batch(
            runs={key: row for key, row in self.runs.items() if row["job"] in jobs},
            snapshots={key: run for key, run in self.snapshots.items() if run.snapshot.job in jobs},
            alerts={key: row for key, row in self.alerts.items() if row["job"] in jobs},
            ticks=deque(tick for tick in self.ticks if tick.run not in foreign_runs),
            callbacks={key: each for key, each in self.callbacks.items() if each[0] in jobs},
            notices={key: row for key, row in self.notices.items() if row["job"] in jobs},
            gone_notices={key: job for key, job in self.gone_notices.items() if job in jobs},
        )


def _size(tick: Tick) -> int:
    return TICK_OVERHEAD_BYTES + 4 * tick.late.nbytes * (1 if tick.memory is None else 2)


class Writer:
    def __init__(self, engine: sa.Engine, fence: Fence = lambda _: None) -> None:
        self._engine, self._fence = engine, fence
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
            self._batch.callbacks[alert.id] = job, lambda: setattr(alert, "stored", True)

    def put_tick(self, tick: Tick) -> None:
        with self._lock:
            self._batch.add_tick(tick)

    def put_notice(self, notice: StoredNotice, committed: Callable[[], None] | None = None) -> None:
        with self._lock:
            self._batch.notices[notice.id] = asdict(notice)
            if committed is not None:
                self._batch.callbacks[notice.id] = notice.job, committed

    def delete_notices(self, job: str, ids: Iterable[str]) -> None:
        with self._lock:
            self._batch.gone_notices.update(dict.fromkeys(ids, job))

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
            written = self._write(batch)
        except Exception as error:  # whatever it is, this thread must outlive it
            if self.problem is None:
                log.error("cannot write to the database: %s", reason(error))
            self.problem = f"Cannot write to the database ({reason(error)}). Live alerts go on."
            with self._lock:
                batch.add(self._batch)
                self._batch = batch
            return
        if self.problem is not None:
            log.warning("writing to the database again")
        self.problem = None
        for _, committed in written.callbacks.values():
            committed()

    def _write(self, batch: _Batch) -> _Batch:
        """Gives what was written, which leaves out the jobs that another server has taken."""
        with self._engine.begin() as connection:
            if (jobs := self._fence(connection)) is not None:
                batch = batch.only(jobs, _foreign_runs(connection, batch, jobs))
            # Packed before the first write, which is when SQLite takes its lock.
            snapshots = [row for run in batch.snapshots.values() if (row := _packed(run))]
            ticks = [records.tick_row(tick) for tick in batch.ticks]
            _upsert(connection, tables.runs, list(batch.runs.values()))
            _upsert(connection, tables.snapshots, snapshots)
            _upsert(connection, tables.alerts, _compressed(batch.alerts))
            _upsert(connection, tables.ticks, ticks)
            _upsert(connection, tables.notices, list(batch.notices.values()))
            if gone := [{"gone": key} for key in batch.gone_notices]:
                named = tables.notices.c.id == sa.bindparam("gone")
                connection.execute(tables.notices.delete().where(named), gone)
        return batch


def _foreign_runs(connection: sa.Connection, batch: _Batch, jobs: set[str]) -> set[str]:
    """A tick names only its run."""
    job_of = {key: row["job"] for key, row in batch.runs.items()}
    if ticking := {tick.run for tick in batch.ticks} - job_of.keys():
        runs = tables.runs.c
        query = sa.select(runs.id, runs.job).where(runs.id.in_(ticking))
        job_of.update({row.id: row.job for row in connection.execute(query)})
    return {run for run, job in job_of.items() if job not in jobs}


def _packed(run: SavedRun) -> Row | None:
    """One run that cannot be packed must not keep all others from being written."""
    try:
        return records.snapshot_row(run)
    except Exception:
        log.exception("cannot store run %s", run.snapshot.id)
        return None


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
