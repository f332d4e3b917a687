"""Runs the command to its end, stops it if asked to, and has the last word."""

from __future__ import annotations

import contextlib
import subprocess
import threading
import time
from collections.abc import Sequence
from pathlib import Path

from rankwatch.terminal import say
from rankwatch_server.client import connect
from rankwatch_server.diagnosis.findings import ENDED_STATES
from rankwatch_server.launcher import environment, last_lines, process_tree, roster, stop_policy
from rankwatch_server.launcher.own_runs import UNANSWERED, OwnRuns, why_unanswered
from rankwatch_server.launcher.signals import Relay
from rankwatch_server.launcher.witness import testify
from rankwatch_server.views import models

HANG_EXIT_CODE = 86
POLL_S = 1.0
VERDICT_S = 15.0
#: A run's state can be ahead of its alert, which is shown once it is stored.
ALERT_LAG_S = 1.0
LOOK_EVERY_S = 3.0


class Supervisor:
    def __init__(
        self, url: str, job: str, folder: Path, stop_after_s: float | None, *, server_ends: bool
    ) -> None:
        self._url, self._job, self._roster = url, job, folder
        self._stop_after_s, self._server_ends = stop_after_s, server_ends
        self._client = connect(url)
        self._runs = OwnRuns(self._client, job, folder)
        self._over = threading.Event()
        self._hung: models.Run | None = None

    def run(self, command: Sequence[str]) -> int:
        """The return code, as ``subprocess`` gives it."""
        with self._client, Relay() as relay:
            with contextlib.suppress(*UNANSWERED):
                self._runs.rule_out_earlier()
            env = environment.watched(self._url, self._job, self._roster)
            # MPI and shells hand descriptors down beyond the first three.
            process = subprocess.Popen(command, env=env, close_fds=False)
            # On a thread, so that a slow server delays no signal.
            threading.Thread(target=self._follow, args=(process,), daemon=True).start()
            while process.poll() is None and self._hung is None:
                if number := relay.receive(0.1):
                    relay.pass_on(number, process)
            self._over.set()
            if process.returncode is None and (hung := self._hung):
                say(f"the job hangs: stopping it, with exit code {HANG_EXIT_CODE}.")
                process_tree.end(process.pid, self._roster)
                self._tell(hung)
                return HANG_EXIT_CODE
            self._conclude(relay, process)
            return process.wait()

    def _follow(self, process: subprocess.Popen[bytes]) -> None:
        """Also with nothing to stop: our connection keeps another command's server up."""
        look_at = 0.0
        while not self._over.wait(POLL_S):
            # RuntimeError is from a client that the main thread has closed meanwhile.
            with contextlib.suppress(*UNANSWERED, RuntimeError):
                for run in self._runs.find():
                    if run.ended_at is None and time.monotonic() >= look_at:
                        testify(self._client, run.id, self._roster, process)
                        look_at = time.monotonic() + LOOK_EVERY_S
                    if self._stop_after_s is None or run.alert is None or run.ended_at:
                        continue
                    detail = self._runs.detail(run)
                    if stop_policy.hopeless_alert(detail, self._stop_after_s):
                        self._hung = detail
                        return

    def _conclude(self, relay: Relay, process: subprocess.Popen[bytes]) -> None:
        failed = process.wait() != 0
        if not roster.members(self._roster):
            if not roster.is_explained(self._roster):
                say(last_lines.NO_RANKS)
            return
        try:
            run = self._last_run(relay, process, VERDICT_S if failed else POLL_S)
        except UNANSWERED as error:
            if failed:
                say(f"there is no verdict: {self._url} {why_unanswered(error)}.")
            return
        if run is not None and (failed or run.state in ("failed", "blocked")):
            self._tell(run)
        elif failed:
            say(f"there is no verdict: no rank of this command reached {self._url}.")

    def _last_run(
        self, relay: Relay, process: subprocess.Popen[bytes], patience_s: float
    ) -> models.Run | None:
        """The server waits for the survivors' reports before it judges. A signal ends our wait."""
        while relay.receive(0):
            pass  # the signal that ended the job
        deadline = time.monotonic() + patience_s
        while True:
            run = next(iter(self._runs.find()), None)
            if run is not None and run.state in ENDED_STATES:
                if run.alert is not None or run.state != "failed":
                    return run
                deadline = min(deadline, time.monotonic() + ALERT_LAG_S)
            elif run is not None and process.returncode:
                testify(self._client, run.id, self._roster, process)
            if time.monotonic() > deadline or relay.receive(0.2):
                return run

    def _tell(self, run: models.Run) -> None:
        link = last_lines.link_to(run, self._url, server_ends=self._server_ends)
        say(last_lines.verdict(run, run.alert, link))
