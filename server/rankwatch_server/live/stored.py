"""Runs that are not judged here, as the database has them now."""

from __future__ import annotations

import asyncio
from collections import OrderedDict

from rankwatch_server.diagnosis.thresholds import Thresholds
from rankwatch_server.live import clocks
from rankwatch_server.live.run import LiveRun
from rankwatch_server.store.reader import Reader

CACHED_RUNS = 8


class StoredRuns:
    """Another server may save or delete a run at any time, so a kept one is checked at each use."""

    def __init__(self, reader: Reader, thresholds: Thresholds) -> None:
        self._reader, self._thresholds = reader, thresholds
        self._kept: OrderedDict[tuple[str, float], asyncio.Task[LiveRun | None]] = OrderedDict()

    async def find(self, run_id: str) -> LiveRun | None:
        saved_at = await asyncio.to_thread(self._reader.saved_at, run_id)
        if saved_at is None:
            return None
        key = run_id, saved_at
        if key not in self._kept:
            for outdated in [each for each in self._kept if each[0] == run_id]:
                del self._kept[outdated]
            self._kept[key] = asyncio.create_task(asyncio.to_thread(self._read, run_id))
            if len(self._kept) > CACHED_RUNS:
                self._kept.popitem(last=False)
        try:
            return await asyncio.shield(self._kept[key])
        except Exception:
            self._kept.pop(key, None)
            raise

    def _read(self, run_id: str) -> LiveRun | None:
        found = self._reader.run(run_id)
        if found is None:
            return None
        connected = [facts for facts in found[0].snapshot.ranks.values() if not facts.stale]
        run = LiveRun.restore(*found, self._thresholds, clocks.now())
        for facts in connected:  # they have not lost their server, which is another
            facts.stale = False
        return run
