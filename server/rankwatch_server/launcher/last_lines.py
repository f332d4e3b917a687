"""The last lines that the command prints, and the report that it leaves."""

from __future__ import annotations

import contextlib
import socket

import httpx

from rankwatch.transport.url import DEFAULT_PORT, parse_address
from rankwatch_server import home
from rankwatch_server.alerts.notices import explanation
from rankwatch_server.archiving import page
from rankwatch_server.diagnosis import words
from rankwatch_server.launcher.contact import Contact
from rankwatch_server.launcher.own_runs import UNANSWERED
from rankwatch_server.launcher.team import Team
from rankwatch_server.views import models

KEPT_REPORTS = 20
MAX_LINES = 8
NO_RANKS = (
    "no rank reported, so there is no verdict. The job never began to train, or its Python did not "
    "get PYTHONPATH, or it uses a framework that needs `rankwatch.step()` to be seen."
)


def farewell(
    run: models.Run, contact: Contact, team: Team | None, report: str, *, with_receipt: bool
) -> str:
    """How the run ended and, in a receipt, where its time went."""
    verdict = _verdict(run, team)
    ways = [*[f"  Report: {report}"] * bool(report), f"  {_way_back(run, contact, team)}"]
    receipt = _time_spent(run) if with_receipt else []
    room = max(0, MAX_LINES - len(verdict) - len(ways))
    return "\n".join([*verdict, *receipt[:room], *ways])


def _verdict(run: models.Run, team: Team | None) -> list[str]:
    """A log that is kept has each verdict once. A terminal gets it again, below the tracebacks."""
    alert, ending = run.alert, f"{run.job}: {run.status}"
    is_told = alert is not None and alert.announced and team is not None and team.shares_a_log
    if alert is None:
        return [ending]
    if alert.blocks_since is not None or run.state == "failed":
        told = f"{run.job} has failed, and the verdict is above in this log."
        return [told] if is_told else explanation(alert)
    if is_told:
        return [f"{ending} See the {alert.kind} alert above in this log."]
    headline, _, cure, *places = explanation(alert)
    return [ending, f"  {headline}", cure, *places[:1]]


def _time_spent(run: models.Run) -> list[str]:
    if run.time is None:
        return []
    rate = f", at {run.steps_per_s:.3g} steps/s" if run.steps_per_s else ""
    lines = [f"  time:  {words.duration(run.time.total_s)}{rate}: {run.time.summary}."]
    return lines + [f"  gain:  {run.time.advice}"] * bool(run.time.advice)


def _way_back(run: models.Run, contact: Contact, team: Team | None) -> str:
    link = f"{contact.url}/?run={run.id}"
    if not contact.is_passing:
        return link
    what = "the evidence" if run.alert else "the run"
    if team is not None:
        return f"To see {what}, run `rankwatch show {run.id}`"
    port = parse_address(contact.url).port
    serve = "rankwatch serve" if port == DEFAULT_PORT else f"rankwatch serve --port {port}"
    return f"To see {what}, run `{serve}` and open {link}"


def unnamed(contact: Contact) -> str:
    problem = (
        f"cannot reach the job's server at {contact.url}"
        if contact.url
        else f"the leading node's file does not show in {home.path()}, which may not be shared"
    )
    return (
        f"{socket.gethostname()} is not watched: {problem}. Training goes on. Set RANKWATCH_HOME "
        "to a shared folder, or RANKWATCH_URL to a server that all nodes reach."
    )


def leave_report(client: httpx.Client, run: models.Run) -> str:
    """Its path, or nothing: a full home must not change how the job ends."""
    with contextlib.suppress(*UNANSWERED, OSError):
        text, folder = page.of(client.get, run.id), home.prepared("reports")
        path = folder / page.file_name(run.job, run.id)
        path.write_text(text)
        for old in sorted(folder.glob("*.html"), key=lambda x: -x.stat().st_mtime)[KEPT_REPORTS:]:
            old.unlink()
        return str(path)
    return ""
