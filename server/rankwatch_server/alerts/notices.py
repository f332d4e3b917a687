"""An alert as plain text, for terminals."""

from __future__ import annotations

from typing import Protocol

from rankwatch_server.alerts.lifecycle import Change
from rankwatch_server.diagnosis import words
from rankwatch_server.diagnosis.findings import Kind, Severity


def notice(change: Change, link: str, now: float) -> str | None:
    finding = change.alert.finding
    if change.event in ("revised", "worsened"):
        return None
    if change.event == "resolved":
        return f"resolved: {finding.kind}"
    lines = explanation(finding)[: None if change.event == "fired" else 1]
    if finding.timeout_at is not None and finding.timeout_at > now:
        lines.append(f"  The job times out in {words.duration(finding.timeout_at - now)}.")
    return "\n".join([*lines, f"  {link}"])


class Place(Protocol):
    file: str
    line: int
    code: str


class Explained(Protocol):
    """A finding, or an alert as the API gives it."""

    kind: Kind
    severity: Severity
    summary: str
    why: str
    next: str

    @property
    def location(self) -> Place | None: ...


def explanation(alert: Explained) -> list[str]:
    headline = f"{alert.severity.upper()} {alert.kind}: {alert.summary}"
    return [headline, *advice(alert.why, alert.next, alert.location)]


def advice(why: str, cure: str, where: Place | None) -> list[str]:
    place = [f"  where: {where.file}:{where.line}  {where.code}".rstrip()] if where else []
    return [f"  why:   {why}", f"  next:  {cure}", *place]
