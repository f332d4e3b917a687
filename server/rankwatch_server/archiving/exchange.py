"""The export file: one run with its alerts, evidence and history, as gzipped JSON."""

from __future__ import annotations

import gzip
import io
import re
import zlib
from dataclasses import dataclass

import msgspec
import numpy as np
import sqlalchemy as sa

from rankwatch.protocol import MAX_WORLD_SIZE
from rankwatch_server.alerts.lifecycle import KEPT_ALERTS, AlertRecord
from rankwatch_server.diagnosis.growth import FIELDS
from rankwatch_server.diagnosis.thresholds import Thresholds
from rankwatch_server.live.run import LiveRun
from rankwatch_server.store import records, tables
from rankwatch_server.store.records import MAX_LEVEL, Row, SavedRun
from rankwatch_server.store.snapshots import written_form
from rankwatch_server.views import alerts as alert_views
from rankwatch_server.views import models, ranks, stacks

FORMAT, VERSION = "rankwatch-run", 1
MAX_BYTES = 256 << 20
#: Counts of one kind in a file's history, over all its ranks and times.
MAX_COUNTS = 2_000_000
MAX_MOMENTS = 4096

_COUNTERS = ("steps", "batches", "collectives", "late")
_ID = re.compile(r"[0-9a-f]{1,32}")


class BadExportError(Exception):
    """The message completes "the file …"."""


@dataclass
class _Header:
    format: str = ""
    version: int = 0


@dataclass
class _Moment:
    at: float
    level: int
    steps: list[int]
    batches: list[int]
    collectives: list[int]
    late: list[int]
    memory: list[int] | None = None


@dataclass
class _Export:
    format: str
    version: int
    run: SavedRun
    alerts: list[AlertRecord]
    history: list[_Moment]


def write(saved: SavedRun, alerts: list[AlertRecord], ticks: list[Row]) -> bytes:
    """A long history is thinned."""
    room = max(2, min(MAX_MOMENTS, MAX_COUNTS // saved.snapshot.world_size))
    kept, level = ticks, 0
    while len(kept) > room and level < MAX_LEVEL:
        level += 1
        kept = [tick for tick in ticks[:-1] if tick["level"] >= level] + ticks[-1:]
    history = [
        _Moment(
            tick["at"],
            tick["level"],
            *(records.unpack_counts(tick[c]).tolist() for c in _COUNTERS),
        )
        for tick in kept
    ]
    pairs = zip(history, kept, strict=True)
    measured = [(moment, tick["memory"]) for moment, tick in pairs if tick["memory"]]
    for moment, memory in measured[:: 1 + len(measured) * len(FIELDS) // (room + len(FIELDS))]:
        moment.memory = records.unpack_counts(memory).tolist()
    export = vars(_Export(FORMAT, VERSION, saved, alerts, history)) | {"run": written_form(saved)}
    return gzip.compress(msgspec.json.encode(export), 6)


def read(
    data: bytes, thresholds: Thresholds
) -> tuple[models.Run, list[tuple[sa.Table, list[Row]]]]:
    """The run and its rows. Every view is tried first, so that what is stored will open."""
    export = _decode(data)
    try:
        return _rows(export, thresholds)
    except Exception as error:
        raise BadExportError(f"is damaged ({type(error).__name__}: {error})"[:300]) from None


def _decode(data: bytes) -> _Export:
    try:
        if data[:2] == b"\x1f\x8b":  # a browser may have unpacked it
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error):
        raise BadExportError("is cut short or damaged") from None
    if len(data) > MAX_BYTES:
        raise BadExportError(f"is over the limit of {MAX_BYTES >> 20} MiB")
    data = data.removeprefix(b"\xef\xbb\xbf")
    if FORMAT.encode() not in data:  # anywhere, since a tool may have sorted the keys
        raise BadExportError("is not a rankwatch export")
    try:
        header = msgspec.json.decode(data, type=_Header)
        if header.format != FORMAT:
            raise BadExportError("is not a rankwatch export")
        version = header.version
        if version > VERSION:
            raise BadExportError(
                f"has format {version}, from a newer rankwatch: upgrade this server"
            )
        return msgspec.json.decode(data, type=_Export)
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise BadExportError(f"is damaged ({error})"[:300]) from None


def _rows(
    export: _Export, thresholds: Thresholds
) -> tuple[models.Run, list[tuple[sa.Table, list[Row]]]]:
    saved, snapshot = export.run, export.run.snapshot
    _check(export)
    if saved.ended_at is None:
        saved.ended_at, snapshot.exported = saved.judged_at, True
    for alert in export.alerts:
        alert.stored = True
        if alert.resolved_at is None:  # this server will never see it end
            alert.resolved_at, alert.is_cause = max(alert.fired_at, saved.judged_at), True
        alert_views.whole(snapshot.job, snapshot.id, alert)
    run = LiveRun.restore(saved, export.alerts[-KEPT_ALERTS:], thresholds)
    run.detail(saved.judged_at)
    stacks.stacks(snapshot, run.culprits())
    for rank in snapshot.ranks:
        ranks.detail(run.verdict.situation, rank, ())
    summary = run.summary(saved.judged_at)
    ticks = {
        (moment.level, moment.at): {"run": snapshot.id, "level": moment.level, "at": moment.at}
        | {c: records.pack_counts(np.array(getattr(moment, c), np.int64)) for c in _COUNTERS}
        | {"memory": records.pack_counts(np.array(moment.memory)) if moment.memory else None}
        for moment in export.history
    }
    alerts = [records.alert_row(snapshot.job, snapshot.id, alert) for alert in export.alerts]
    return summary, [
        (tables.runs, [records.run_row(summary)]),
        (tables.snapshots, [records.snapshot_row(saved)]),
        (tables.alerts, [records.compressed(row) for row in alerts]),
        (tables.ticks, list(ticks.values())),
    ]


def _check(export: _Export) -> None:
    snapshot = export.run.snapshot
    if not 0 < snapshot.world_size <= MAX_WORLD_SIZE:
        raise ValueError(f"a world of {snapshot.world_size} ranks")
    if not snapshot.ranks or not all(
        0 <= rank == facts.rank < snapshot.world_size for rank, facts in snapshot.ranks.items()
    ):
        raise ValueError("its ranks do not fit its world")
    ids = [snapshot.id, *(alert.id for alert in export.alerts)]
    if len(set(ids)) < len(ids) or not all(map(_ID.fullmatch, ids)) or "\0" in snapshot.job:
        raise ValueError("a bad id or name")
    for moment in export.history:
        sizes = {len(getattr(moment, counter)) for counter in _COUNTERS}
        if (
            not 0 <= moment.level <= MAX_LEVEL
            or not 0 < min(sizes) <= max(sizes) <= snapshot.world_size
            or len(moment.memory or ()) % len(FIELDS)
            or len(moment.memory or ()) > len(FIELDS) * snapshot.world_size
        ):
            raise ValueError("its history does not fit its world")
