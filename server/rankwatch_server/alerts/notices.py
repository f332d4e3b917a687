"""An alert as plain text, for the job's stderr."""

from __future__ import annotations

from rankwatch_server.alerts.lifecycle import Change
from rankwatch_server.diagnosis import words
from rankwatch_server.diagnosis.findings import Finding


def notice(change: Change, link: str, now: float) -> str | None:
    finding = change.alert.finding
    if change.event == "revised":
        return None
    if change.event == "resolved":
        return f"resolved: {finding.kind}"
    lines = explanation(finding)[: None if change.event == "fired" else 1]
    if finding.timeout_at is not None and finding.timeout_at > now:
        lines.append(f"  The job times out in {words.duration(finding.timeout_at - now)}.")
    return "\n".join([*lines, f"  {link}"])


def explanation(finding: Finding) -> list[str]:
    lines = [
        f"{finding.severity.upper()} {finding.kind}: {finding.summary}",
        f"  why:   {finding.why}",
        f"  next:  {finding.next}",
    ]
    if where := finding.location:
        lines.append(f"  where: {where.file}:{where.line}  {where.code}".rstrip())
    return lines
