"""Gives a live run a long past, without waiting for it."""

from __future__ import annotations

import contextlib
import functools
import sqlite3

import numpy as np

from rankwatch_server.store import records
from rankwatch_server.store.snapshots import unpack
from tests.support.crowd import Crowd
from tests.support.server import Server

#: Packing a week's rows one by one would take minutes, so neighbours share their counts.
DISTINCT_ROWS = 10_000


def backdate(server: Server, crowd: Crowd, seconds: int, steps_per_s: float) -> None:
    """Restart the server with a row for each of that many seconds before the run began."""
    server.stop()
    with contextlib.closing(sqlite3.connect(server.db)) as db, db:
        (data,) = db.execute("SELECT data FROM snapshots WHERE run = ?", [crowd.run]).fetchone()
        saved = unpack(data)
        saved.snapshot.started_at -= seconds
        data = records.compress(records.serialise(saved))
        db.execute("UPDATE snapshots SET data = ? WHERE run = ?", [data, crowd.run])

        @functools.cache
        def counts(value: int) -> bytes:
            return records.pack_counts(np.full(crowd.world_size, value))

        def row(level: int, second: int) -> tuple[object, ...]:
            steps = counts(int((second - second % (1 + seconds // DISTINCT_ROWS)) * steps_per_s))
            at = saved.snapshot.started_at + second
            return crowd.run, level, at, steps, steps, steps, counts(0)

        db.executemany(
            "INSERT INTO ticks (run, level, at, steps, batches, collectives, late) "
            "VALUES (?, ?, ?, ?, ?, ?, ?)",
            (
                row(level, second)
                for level in range(records.MAX_LEVEL + 1)
                for second in range(1 << level, seconds, 2 << level)
            ),
        )
    server.start()
