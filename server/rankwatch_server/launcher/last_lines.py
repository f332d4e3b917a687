"""The last lines that the command prints."""

from __future__ import annotations

from rankwatch.transport.url import DEFAULT_PORT, parse_address
from rankwatch_server.alerts.notices import explanation
from rankwatch_server.views import models

NO_RANKS = (
    "no rank reported, so there is no verdict. Either the job never began to train, or its "
    "Python did not get PYTHONPATH."
)


def verdict(run: models.Run, alert: models.AlertBrief | None, link: str) -> str:
    if alert is None:
        return f"{run.job}: {run.status}\n  {link}"
    return "\n".join([*explanation(alert), f"  {link}"])


def link_to(run: models.Run, url: str, *, server_ends: bool) -> str:
    link = f"{url}/?run={run.id}"
    port = parse_address(url).port
    serve = "rankwatch serve" if port == DEFAULT_PORT else f"rankwatch serve --port {port}"
    return f"To see the evidence, run `{serve}` and open {link}" if server_ends else link
