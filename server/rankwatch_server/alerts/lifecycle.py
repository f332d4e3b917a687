"""One lifecycle for every kind of alert. An alert's identity is its run and its kind."""

from __future__ import annotations

import uuid
from dataclasses import dataclass, field
from typing import Any, Literal

from rankwatch_server.diagnosis.findings import ADVISORY_KINDS, Finding

#: A finding may drop out for this long, as reports cross, without ending its alert.
RESOLVE_AFTER_S = 2.0
KEEP_AFTER_END_S = 300.0
KEPT_ALERTS = 50

Event = Literal["fired", "escalated", "revised", "resolved"]


@dataclass(eq=False)
class AlertRecord:
    id: str
    finding: Finding
    fired_at: float
    found_at: float
    resolved_at: float | None = None
    #: It was still firing when the run ended.
    is_cause: bool = False
    #: The run as it stood, in the form that the API returns.
    evidence: dict[str, Any] = field(default_factory=dict)
    stored: bool = False


@dataclass
class Change:
    event: Event
    alert: AlertRecord


class AlertBook:
    """A run's latest alerts, oldest first."""

    def __init__(self, alerts: list[AlertRecord] | None = None) -> None:
        self.alerts = alerts or []

    @property
    def firing(self) -> list[AlertRecord]:
        return [alert for alert in self.alerts if alert.resolved_at is None]

    def update(self, findings: list[Finding], now: float, ended_at: float | None) -> list[Change]:
        if not findings and not self.alerts:
            return []
        if ended_at is not None and now - ended_at >= KEEP_AFTER_END_S:
            findings = []
        firing = {alert.finding.kind: alert for alert in self.firing}
        changes = [self._apply(f, firing.pop(f.kind, None), now) for f in findings]
        replaced = ended_at is not None or any(f.kind not in ADVISORY_KINDS for f in findings)
        resolved = [a for a in firing.values() if replaced or now - a.found_at >= RESOLVE_AFTER_S]
        for alert in resolved:
            alert.resolved_at = now
        for alert in self.firing:
            alert.is_cause = ended_at is not None
        while len(self.alerts) > KEPT_ALERTS:
            self.alerts.remove(next(a for a in self.alerts if a.resolved_at is not None))
        return [*(Change("resolved", alert) for alert in resolved), *filter(None, changes)]

    def _apply(self, finding: Finding, alert: AlertRecord | None, now: float) -> Change | None:
        if alert is None:
            alert = AlertRecord(uuid.uuid4().hex[:16], finding, now, now)
            self.alerts.append(alert)
            return Change("fired", alert)
        before, alert.finding, alert.found_at = alert.finding, finding, now
        if (before.severity, finding.severity) == ("warning", "critical"):
            return Change("escalated", alert)
        if (before.culprits, before.location) != (finding.culprits, finding.location):
            return Change("revised", alert)
        return None
