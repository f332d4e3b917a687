"""The last lines that the command prints, and the report that it leaves."""

from __future__ import annotations

import contextlib
import socket

import httpx

from rankwatch.transport.url import DEFAULT_PORT, parse_address
from rankwatch_server import home
from rankwatch_server.alerts.notices import explanation
from rankwatch_server.launcher.contact import Contact
from rankwatch_server.launcher.own_runs import UNANSWERED
from rankwatch_server.launcher.team import Team
from rankwatch_server.sharing import page
from rankwatch_server.views import models

KEPT_REPORTS = 20
NO_RANKS = (
    "no rank reported, so there is no verdict. The job never began to train, or its Python did not "
    "get PYTHONPATH, or it uses a framework that needs `rankwatch.step()` to be seen."
)


def farewell(run: models.Run, contact: Contact, team: Team | None, report: str) -> str:
    """A log that is kept has each verdict once. A terminal gets it again, below the tracebacks."""
    alert = run.alert
    if alert is None:
        lines = [f"{run.job}: {run.status}"]
    elif alert.announced and team is not None and team.shares_a_log:
        lines = [f"{run.job} has failed, and the verdict is above in this log."]
    else:
        lines = explanation(alert)
    lines += [f"  Report: {report}"] * bool(report)
    return "\n".join([*lines, f"  {_way_back(run, contact, team)}"])


def _way_back(run: models.Run, contact: Contact, team: Team | None) -> str:
    link = f"{contact.url}/?run={run.id}"
    if not contact.is_passing:
        return link
    if team is not None:
        return f"To see the evidence, run `rankwatch show {run.id}`"
    port = parse_address(contact.url).port
    serve = "rankwatch serve" if port == DEFAULT_PORT else f"rankwatch serve --port {port}"
    return f"To see the evidence, run `{serve}` and open {link}"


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
        text, folder = page.of(client, run.id), home.prepared("reports")
        path = folder / page.file_name(run.job, run.id)
        path.write_text(text)
        for old in sorted(folder.glob("*.html"), key=lambda x: -x.stat().st_mtime)[KEPT_REPORTS:]:
            old.unlink()
        return str(path)
    return ""
