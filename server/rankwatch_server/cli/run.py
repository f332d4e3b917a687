"""``rankwatch run``"""

from __future__ import annotations

import contextlib
import math
import os
import shutil
import signal
from typing import Annotated, NoReturn

import typer

from rankwatch.terminal import say
from rankwatch.transport.home import HungError
from rankwatch.transport.url import DEFAULT_PORT, parse_address
from rankwatch_server.cli.errors import complain, fail

#: As in a shell.
CANNOT_RUN_EXIT_CODE, NOT_FOUND_EXIT_CODE = 126, 127


def run(
    command: Annotated[
        list[str], typer.Argument(metavar="-- COMMAND...", help="As in: torchrun ... train.py")
    ],
    stop_on_hang: Annotated[
        bool,
        typer.Option(
            "--stop-on-hang",
            envvar="RANKWATCH_STOP_ON_HANG",
            help="End a job that will not recover, with exit code 86.",
        ),
    ] = False,
    stop_after_s: Annotated[
        float,
        typer.Option(
            min=0,
            envvar="RANKWATCH_STOP_AFTER_S",
            help="Seconds for which exhaustion, a mismatch or a gone rank may block the job.",
        ),
    ] = 30,
    receipt: Annotated[
        bool,
        typer.Option(
            envvar="RANKWATCH_RECEIPT", help="End with how the job ended and where its time went."
        ),
    ] = True,
) -> None:
    """Watch an unmodified job. Finds a server or starts one, also across nodes."""
    from rankwatch_server.launcher import team as teams
    from rankwatch_server.launcher.contact import Contact, arranged, dashboard
    from rankwatch_server.launcher.environment import job_name
    from rankwatch_server.launcher.local_server import NoServerError
    from rankwatch_server.launcher.roster import new_roster
    from rankwatch_server.launcher.signals import exit_like
    from rankwatch_server.launcher.supervisor import Supervisor

    if math.isnan(stop_after_s):
        fail("--stop-after-s must be a number of seconds, not nan")
    if shutil.which(command[0]) is None:
        exists = os.sep in command[0] and os.path.exists(command[0])
        _cannot_run(command, "it is not executable" if exists else None)
    if os.environ.get("RANKWATCH_DISABLE", "").strip().lower() in ("1", "true", "yes", "on"):
        _become(command)
    url, job, team = _given_url(), job_name(command), teams.of(command, os.environ)
    with contextlib.ExitStack() as stack:
        try:
            folder = stack.enter_context(new_roster(may_spread=team is None or team.size == 1))
            contact = Contact(url or "")
            if url is None:
                contact = stack.enter_context(arranged(job, team, *_usual_address()))
            elif team is None or team.leads or not team.shares_a_log:
                say(dashboard(url, job))
        except (HungError, NoServerError, OSError) as error:
            say(f"cannot start a server: {error}. The job runs unwatched.")
            stack.close()
            _become(command)
        patience_s = stop_after_s if stop_on_hang else None
        supervisor = Supervisor(contact, job, team, folder, patience_s, with_receipt=receipt)
        try:
            returncode = supervisor.run(command)
        except OSError as error:
            _cannot_run(command, error.strerror)
    exit_like(returncode)


def _given_url() -> str | None:
    text = os.environ.get("RANKWATCH_URL", "").strip()
    try:
        return parse_address(text).url if text else None
    except ValueError as error:
        fail(f"RANKWATCH_URL is {text!r}: {error}")


def _usual_address() -> tuple[str, int]:
    port = os.environ.get("RANKWATCH_PORT", "").strip() or str(DEFAULT_PORT)
    if not (port.isdecimal() and int(port) < 65536):
        fail(f"RANKWATCH_PORT is {port!r}: it must be a number from 0 to 65535")
    return os.environ.get("RANKWATCH_HOST", "").strip(), int(port)


def _become(command: list[str]) -> NoReturn:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        _cannot_run(command, error.strerror)


def _cannot_run(command: list[str], reason: str | None) -> NoReturn:
    complain(f"cannot run {command[0]!r}: {reason or 'there is no such command'}")
    raise typer.Exit(CANNOT_RUN_EXIT_CODE if reason else NOT_FOUND_EXIT_CODE)
