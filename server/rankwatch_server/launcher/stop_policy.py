"""Decides when a hang is past hope. All times are the server's."""

from __future__ import annotations

from rankwatch_server.views import models

#: These do not mend by themselves.
FINAL_KINDS = ("rank_exhausted", "collective_mismatch", "rank_gone")
#: These might. ``timeout_near`` is in neither list: its rank is doing real work.
RECOVERABLE_KINDS = ("rank_stalled", "comm_stalled", "never_joined")
#: torch's default, for a stall in which no operation has a timeout.
ASSUMED_TIMEOUT_S = 1800.0
#: A broken database must not keep the GPUs for good.
STORING_S = 10.0


def hopeless_alert(run: models.RunDetail, stop_after_s: float) -> models.AlertBrief | None:
    alert = run.alert
    if alert is None or alert.state != "firing" or run.ended_at is not None:
        return None
    if alert.kind in FINAL_KINDS and _is_blocked(run):
        since = max((wait.since for wait in run.picture.waits), default=alert.fired_at)
        due_at = min(since, alert.fired_at).timestamp() + stop_after_s
    elif alert.kind in RECOVERABLE_KINDS:
        due_at = _half_time(run, alert)
    else:
        return None
    if not alert.stored:
        due_at = max(due_at, alert.fired_at.timestamp()) + STORING_S
    return alert if run.picture.at.timestamp() >= due_at else None


def _is_blocked(run: models.RunDetail) -> bool:
    """Ranks that need no peer may outlive one, and one of them may be saving a checkpoint."""
    return bool(run.picture.waits) or (run.quiet and not run.picture.states.get("busy"))


def _half_time(run: models.RunDetail, alert: models.AlertBrief) -> float:
    halves = [
        (wait.since.timestamp() + wait.timeout_at.timestamp()) / 2
        for wait in run.picture.waits
        if wait.timeout_at is not None
    ]
    return min(halves, default=alert.fired_at.timestamp() + ASSUMED_TIMEOUT_S / 2)
