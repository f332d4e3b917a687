"""Settles which server a command reports to, and starts one if it is this command's turn."""

from __future__ import annotations

import contextlib
import getpass
import os
import socket
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import filelock

from rankwatch.terminal import say
from rankwatch.transport.home import (
    SERVER_FILE_VARIABLE,
    HomeError,
    HungError,
    ServerFile,
    Target,
    server_file,
)
from rankwatch.transport.url import DEFAULT_PORT, parse_address
from rankwatch_server import home
from rankwatch_server.client import answers
from rankwatch_server.launcher.local_server import local_server, own_server
from rankwatch_server.launcher.team import Team

#: With any of these, the user has said which server they mean.
_EXPLICIT = ("RANKWATCH_HOST", "RANKWATCH_PORT", "RANKWATCH_DB")


@dataclass
class Contact:
    """``url`` is empty until another node has named the server in ``file``."""

    url: str = ""
    token: str = ""
    file: ServerFile | None = None
    #: The server ends with the job.
    is_passing: bool = False

    def variables(self) -> dict[str, str]:
        if self.file is not None:
            return {SERVER_FILE_VARIABLE: self.file.path}
        return {"RANKWATCH_URL": self.url} | ({"RANKWATCH_TOKEN": self.token} if self.token else {})

    def look_again(self) -> None:
        with contextlib.suppress(HomeError):
            if found := self.file and self.file.read():
                self.url, self.token = found.address.url, _token_for(found)


@contextlib.contextmanager
def arranged(job: str, team: Team | None, host: str, port: int) -> Iterator[Contact]:
    """Raises ``HungError``, ``NoServerError`` or ``OSError``."""
    with contextlib.ExitStack() as stack:
        if team is not None and not (team.leads and _takes_the_lead(team, stack)):
            yield Contact(file=ServerFile(str(_file_of(team))), is_passing=True)
            return
        contact = _users_server()
        if contact is None and team is None:
            url, token, started = stack.enter_context(local_server(host or "127.0.0.1", port))
            contact = Contact(url, token, is_passing=started)
        elif contact is None and team is not None:
            db = os.environ.get("RANKWATCH_DB") or str(_file_of(team).with_suffix(".db"))
            url, token = stack.enter_context(own_server(host or "0.0.0.0", port, db))
            contact = Contact(url, token, is_passing=True)
        assert contact is not None
        if team is not None:
            stack.enter_context(home.announced(_file_of(team), contact.url, contact.token))
        say(_tunnel(contact, job) if team else dashboard(contact.url, job))
        yield contact


def dashboard(url: str, job: str) -> str:
    return f"Dashboard: {url}/?job={quote(job, safe='')}"


def _file_of(team: Team) -> Path:
    return home.path("jobs", f"{team.key}.json")


def _takes_the_lead(team: Team, stack: contextlib.ExitStack) -> bool:
    """Two "nodes" on one machine both take themselves for the host of the rendezvous."""
    home.prepared("jobs")
    if team.size > 1:
        try:
            stack.enter_context(filelock.FileLock(f"{_file_of(team)}.lock", timeout=0))
        except filelock.Timeout:
            return False
        except (OSError, NotImplementedError):
            pass  # as on Lustre without its flock option
    return True


def _users_server() -> Contact | None:
    if any(os.environ.get(name, "").strip() for name in _EXPLICIT):
        return None
    try:
        found = ServerFile(server_file()).read()
    except HungError:
        raise
    except HomeError as error:
        say(f"{error}, so this job gets a server of its own.")
        return None
    if found is None:
        return None
    if answers(found.address.url, _token_for(found)):
        return Contact(found.address.url, _token_for(found))
    say(
        f"{found.file} names {found.address.url}, which does not answer, so this job gets a "
        "server of its own."
    )
    return None


def _token_for(found: Target) -> str:
    return os.environ.get("RANKWATCH_TOKEN", "").strip() or found.token or ""


def _tunnel(contact: Contact, job: str) -> str:
    """Without the token, since others can often read a job's log."""
    address = parse_address(contact.url)
    login = os.environ.get("SLURM_SUBMIT_HOST") or socket.gethostname()
    with contextlib.suppress(KeyError, OSError):  # a container's user may have no name
        login = f"{getpass.getuser()}@{login}"
    is_given = any(os.environ.get(f"RANKWATCH_{name}") for name in ("TOKEN", "TOKEN_FILE"))
    token = "" if is_given or not contact.is_passing else f" (token: {home.path('token')})"
    return (
        f"Watching {job} at {contact.url}. In a terminal: rankwatch show --follow\n"
        f"From your own machine: ssh -L {DEFAULT_PORT}:{address.host}:{address.port} {login}\n"
        f"{dashboard(f'http://localhost:{DEFAULT_PORT}', job)}{token}"
    )
