"""Dumps torch's Flight Recorder, which is on already and so costs nothing until it is read."""

from __future__ import annotations

import pickle
import sys
from typing import Any

from rankwatch.recording import Entry

_DUMPERS = ("_dump_fr_trace", "_dump_nccl_trace")


def entries() -> list[Entry]:
    """Every backend's entries, oldest first. It holds the GIL for some 40 ms."""
    found = [entry for dump in _dumps(with_entries=True) for entry in dump.get("entries", ())]
    return sorted(found, key=lambda entry: entry["time_created_ns"])


def statuses() -> list[Any]:
    """Changes whenever an operation finishes. Cheap, but too racy to say which are pending."""
    return [dump.get("pg_status") for dump in _dumps(with_entries=False)]


def _dumps(*, with_entries: bool) -> list[dict[str, Any]]:
    c10d = getattr(getattr(sys.modules.get("torch"), "_C", None), "_distributed_c10d", None)
    # Never with stack frames: the first such dump imports hundreds of modules.
    return [
        pickle.loads(getattr(c10d, name)(with_entries, False, False))
        for name in _DUMPERS
        if hasattr(c10d, name)
    ]
