"""What a diagnosis says."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from rankwatch.protocol import Frame

Kind = Literal[
    "uneven_loaders",
    "rank_exhausted",
    "out_of_step",
    "collective_mismatch",
    "rank_gone",
    "rank_stalled",
    "comm_stalled",
    "never_joined",
    "timeout_near",
    "straggler",
    "not_syncing",
]
Severity = Literal["warning", "critical"]
RunState = Literal["starting", "running", "blocked", "finished", "failed", "stopped"]
RankState = Literal[
    "running", "waiting", "busy", "idle", "silent", "unobserved", "finished", "failed", "gone"
]

ENDED_STATES: tuple[RunState, ...] = ("finished", "failed", "stopped")
#: Kinds that describe a job that still advances. The others say why it has stopped.
ADVISORY_KINDS: tuple[Kind, ...] = ("uneven_loaders", "out_of_step", "straggler", "not_syncing")


@dataclass
class Finding:
    """One fault. A run has at most one finding of each kind."""

    kind: Kind
    severity: Severity
    culprits: list[int]
    summary: str
    why: str
    next: str
    waiting: list[int] = field(default_factory=list)
    location: Frame | None = None
    timeout_at: float | None = None
    expected_at: float | None = None
    details: dict[str, Any] = field(default_factory=dict)
