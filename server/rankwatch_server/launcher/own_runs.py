"""Finds the command's own runs on the server, over REST."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import httpx

from rankwatch_server.diagnosis.findings import ENDED_STATES
from rankwatch_server.launcher import roster
from rankwatch_server.launcher.roster import Member
from rankwatch_server.views import models

#: The server is away, or what answers is not a server of this version.
UNANSWERED = (httpx.HTTPError, ValueError, KeyError)
RANKS_TRIED = 4


def why_unanswered(error: Exception) -> str:
    status = error.response.status_code if isinstance(error, httpx.HTTPStatusError) else None
    if status == httpx.codes.UNAUTHORIZED:
        return "needs its token in RANKWATCH_TOKEN"
    if status == httpx.codes.FORBIDDEN:
        return "refuses this name, unless it is in the server's --allowed-host"
    return "does not answer"


class OwnRuns:
    """A name proves nothing. A run is ours if one of its ranks is a process on our roster."""

    def __init__(self, client: httpx.Client, job: str, folder: Path) -> None:
        self._client, self._job, self._roster = client, job, folder
        self._own: set[str] = set()
        self._earlier: set[str] = set()
        self._holders: dict[tuple[str, int], Member] = {}

    def rule_out_earlier(self) -> None:
        """In containers, yesterday's ranks may have had the same host name and pids."""
        self._earlier = {run.id for run in self._listed() if run.state in ENDED_STATES}

    def find(self) -> list[models.Run]:
        """Newest first."""
        runs = [run for run in self._listed() if run.id not in self._earlier]
        unknown = [run for run in runs if run.id not in self._own]
        members = set(roster.members(self._roster) if unknown else ())
        self._own.update(run.id for run in unknown if self._has_one_of(run, members))
        return [run for run in runs if run.id in self._own]

    def detail(self, run: models.Run) -> models.RunDetail:
        return models.RunDetail.model_validate(self._get(f"runs/{run.id}"))

    def close(self, run: models.Run, *, stop: bool = False) -> bool:
        """Whether this command has the last word. With an older server, each does."""
        try:
            reply = self._client.post(f"/api/v1/runs/{run.id}/closing", params={"stop": stop})
            return models.Closing.model_validate(reply.raise_for_status().json()).is_first
        except UNANSWERED:
            return True

    def _listed(self) -> list[models.Run]:
        return models.Runs.model_validate(self._get("runs", job=self._job, limit=1000)).runs

    def _has_one_of(self, run: models.Run, members: set[Member]) -> bool:
        ranks = sorted({member.rank for member in members if member.rank < run.world_size})
        return any(self._holder(run, rank) in members for rank in ranks[:RANKS_TRIED])

    def _holder(self, run: models.Run, rank: int) -> Member | None:
        """Asked once: a rank keeps its process, and the question costs it a report."""
        if (run.id, rank) not in self._holders:
            found = models.RankDetail.model_validate(self._get(f"runs/{run.id}/ranks/{rank}"))
            if found.pid is not None and found.host is not None:
                self._holders[run.id, rank] = Member(rank, found.pid, found.host)
        return self._holders.get((run.id, rank))

    def _get(self, path: str, **query: str | int) -> Any:
        return self._client.get(f"/api/v1/{path}", params=query).raise_for_status().json()
