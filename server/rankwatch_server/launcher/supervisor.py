"""Runs the command to its end, stops it if asked to, and has the last word."""

from __future__ import annotations

import contextlib
import os
import subprocess
import threading
import time
from collections.abc import Sequence
from pathlib import Path

from rankwatch.terminal import say
from rankwatch_server.client import connect, point
from rankwatch_server.diagnosis.findings import ENDED_STATES
from rankwatch_server.launcher import environment, last_lines, process_tree, roster, stop_policy
from rankwatch_server.launcher.contact import Contact
from rankwatch_server.launcher.own_runs import UNANSWERED, OwnRuns, why_unanswered
from rankwatch_server.launcher.signals import Relay
from rankwatch_server.launcher.team import Team
from rankwatch_server.launcher.witness import testify
from rankwatch_server.views import models

HANG_EXIT_CODE = 86
POLL_S = 1.0
#: A large job's commands poll more slowly, so that together they stay near this.
POLLS_PER_S = 20
VERDICT_S = 15.0
#: For the server to see that a job has ended well. Other nodes may take longer, and then tell.
RECEIPT_S = 3.0
#: A run's state can be ahead of its alert, which is shown once it is stored.
ALERT_LAG_S = 1.0
LOOK_EVERY_S = 3.0
#: From its first rank, for the leading node's file to show on this one.
NAMING_S = 15.0


class Supervisor:
    def __init__(
        self,
        contact: Contact,
        job: str,
        team: Team | None,
        folder: Path,
        stop_after_s: float | None,
        *,
        with_receipt: bool,
    ) -> None:
        self._contact, self._job, self._team, self._roster = contact, job, team, folder
        self._stop_after_s, self._with_receipt = stop_after_s, with_receipt
        self._client = connect(contact.url, contact.token)
        self._runs = OwnRuns(self._client, job, folder)
        self._over = threading.Event()
        self._hung: models.Run | None = None
        self._slowness = max(1.0, (team.size if team else 1) / POLLS_PER_S)
        #: Under srun, one task speaks for its node.
        self._speaks = team is None or os.environ.get("SLURM_LOCALID", "0") == "0"
        self._is_awaiting = contact.file is not None

    def run(self, command: Sequence[str]) -> int:
        """The return code, as ``subprocess`` gives it."""
        with self._client, Relay() as relay:
            with contextlib.suppress(*UNANSWERED):
                self._runs.rule_out_earlier()
            env = environment.watched(self._contact.variables(), self._job, self._roster)
            # MPI and shells hand descriptors down beyond the first three.
            process = subprocess.Popen(command, env=env, close_fds=False)
            # On a thread, so that a slow server delays no signal.
            threading.Thread(target=self._follow, args=(process,), daemon=True).start()
            while process.poll() is None and self._hung is None:
                if number := relay.receive(0.1):
                    relay.pass_on(number, process)
            self._over.set()
            if process.returncode is None and (hung := self._hung):
                return self._stop(hung, process)
            run = self._conclude(relay, process)
            is_stopped = run and run.stopped_for_hang and self._stop_after_s is not None
            return HANG_EXIT_CODE if is_stopped and process.wait() else process.wait()

    def _follow(self, process: subprocess.Popen[bytes]) -> None:
        """Also with nothing to stop: our connection keeps another command's server up."""
        look_at, unranked_at = 0.0, time.monotonic()
        while self._hung is None and not self._over.wait(POLL_S * self._slowness):
            try:
                for run in (run for run in self._find() if run.ended_at is None):
                    if time.monotonic() >= look_at:
                        testify(self._client, run.id, self._roster, process)
                        look_at = time.monotonic() + LOOK_EVERY_S
                    self._hung = self._hung or self._if_hopeless(run)
            except (*UNANSWERED, RuntimeError):  # the main thread may have closed the client
                if self._is_awaiting and not roster.members(self._roster):
                    unranked_at = time.monotonic()
                elif time.monotonic() - unranked_at > NAMING_S:
                    self._say_if_unnamed()

    def _find(self) -> list[models.Run]:
        """The file that names the server may have been stale, or not there yet."""
        try:
            found = self._runs.find()
        except UNANSWERED:
            if self._contact.file is None:
                raise
            self._contact.look_again()
            point(self._client, self._contact.url, self._contact.token)
            found = self._runs.find()
        self._is_awaiting = False
        return found

    def _say_if_unnamed(self) -> None:
        if self._is_awaiting and self._speaks:
            say(last_lines.unnamed(self._contact))
            self._speaks = False

    def _if_hopeless(self, run: models.Run) -> models.Run | None:
        if self._stop_after_s is None or not (run.alert or run.stopped_for_hang):
            return None
        detail = self._runs.detail(run)
        is_due = run.stopped_for_hang or stop_policy.hopeless_alert(detail, self._stop_after_s)
        return detail if is_due else None

    def _stop(self, hung: models.Run, process: subprocess.Popen[bytes]) -> int:
        is_first = self._runs.close(hung, stop=True)
        if is_first or not (self._team and self._team.shares_a_log):
            say(f"the job hangs: stopping it, with exit code {HANG_EXIT_CODE}.")
        # Before the end: srun may kill this task as soon as another has failed.
        report = last_lines.leave_report(self._client, hung) if is_first else ""
        process_tree.end(process.pid, self._roster)
        self._tell(hung, report, is_first=is_first)
        return HANG_EXIT_CODE

    def _conclude(self, relay: Relay, process: subprocess.Popen[bytes]) -> models.Run | None:
        failed, leads = process.wait() != 0, self._team is None or self._team.leads
        if not roster.members(self._roster):
            if leads and not roster.is_explained(self._roster):
                say(last_lines.NO_RANKS)
            return None
        patience_s = VERDICT_S if failed else RECEIPT_S if self._with_receipt else POLL_S
        try:
            run = self._last_run(relay, process, patience_s)
        except UNANSWERED as error:
            if self._is_awaiting:
                self._say_if_unnamed()
            elif failed and leads:
                say(f"there is no verdict: {self._contact.url} {why_unanswered(error)}.")
            return None
        if run is not None and (failed or run.state in ("failed", "blocked")):
            # A task that has ended well leaves the last word to those that still hang.
            if failed or self._team is None or run.ended_at:
                is_first = self._runs.close(run)
                report = last_lines.leave_report(self._client, run) if is_first else ""
                self._tell(run, report, is_first=is_first)
        elif run is not None and run.ended_at and self._with_receipt:
            self._tell(run, "", is_first=self._runs.close(run))
        elif failed and leads:
            say(f"there is no verdict: no rank of this command reached {self._contact.url}.")
        return run

    def _last_run(
        self, relay: Relay, process: subprocess.Popen[bytes], patience_s: float
    ) -> models.Run | None:
        """The server waits for the survivors' reports before it judges. A signal ends our wait."""
        while relay.receive(0):
            pass  # the signal that ended the job
        deadline = time.monotonic() + patience_s
        while True:
            run = next(iter(self._find()), None)
            if run is not None and run.stopped_for_hang:
                return run
            if run is not None and run.state in ENDED_STATES:
                if run.alert is not None or run.state != "failed":
                    return run
                deadline = min(deadline, time.monotonic() + ALERT_LAG_S)
            elif run is not None and process.returncode:
                testify(self._client, run.id, self._roster, process)
            pause_s = min(0.2 * self._slowness, patience_s)
            if time.monotonic() > deadline or relay.receive(pause_s):
                return run

    def _tell(self, run: models.Run, report: str, *, is_first: bool) -> None:
        if is_first or not (self._team and self._team.shares_a_log):
            contact, team, receipt = self._contact, self._team, self._with_receipt
            say(last_lines.farewell(run, contact, team, report, with_receipt=receipt))
