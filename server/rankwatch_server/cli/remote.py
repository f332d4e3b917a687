"""What the commands that talk to a server have in common."""

from __future__ import annotations

import contextlib
from datetime import datetime, timezone
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rankwatch.transport.home import HomeError, server_file
from rankwatch.transport.url import DEFAULT_URL, parse_address
from rankwatch_server.cli.errors import complain, fail

if TYPE_CHECKING:
    import httpx

Url = Annotated[
    str,
    typer.Option(
        envvar="RANKWATCH_URL", show_default=False, help="The server. By default it is looked for."
    ),
]
Token = Annotated[
    str, typer.Option(envvar="RANKWATCH_TOKEN", show_default=False, help="The server's token.")
]

TIMEOUT_S = 120.0


class RemoteError(Exception):
    """The message is one line, for people."""


class UnreachableError(RemoteError):
    """It may pass."""


class Remote:
    def __init__(self, url: str, token: str) -> None:
        import httpx

        from rankwatch_server.client import connect

        if not url.strip():
            url, token = _users_server(token) or (url, token)
        try:
            self.url = parse_address(url.strip() or DEFAULT_URL).url
        except ValueError as error:
            fail(f"{url!r} is not a server's URL: {error}")
        self._http = connect(f"{self.url}/api/v1/", token)
        self._http.timeout = httpx.Timeout(TIMEOUT_S, connect=self._http.timeout.connect)
        self._problem: str | None = None
        self._answered_at = datetime.now(timezone.utc)

    def request(self, method: str, path: str, **options: Any) -> httpx.Response:
        import httpx

        try:
            response = self._http.request(method, path, **options)
        except httpx.HTTPError as error:
            raise UnreachableError(
                f"cannot reach {self.url} ({error}): run `rankwatch serve`, or set RANKWATCH_URL"
            ) from None
        with contextlib.suppress(KeyError, ValueError):
            self._answered_at = parsedate_to_datetime(response.headers["Date"]).astimezone()
        if response.status_code == httpx.codes.UNAUTHORIZED:
            raise RemoteError(f"{self.url} needs its token: set RANKWATCH_TOKEN, or pass --token")
        if not response.is_success:
            kind = UnreachableError if response.is_server_error else RemoteError
            raise kind(detail_of(response) or f"{self.url} answered {response.status_code}")
        return response

    def list(self, what: str, **filters: Any) -> list[dict[str, Any]]:
        """``what`` is "runs", "alerts" or "mutes"."""
        given = {name: value for name, value in filters.items() if value}
        try:
            reply = self.request("GET", what, params=given).json()
            found: list[dict[str, Any]] = reply[what]
        except (ValueError, LookupError, TypeError):
            raise RemoteError(f"{self.url} is not a rankwatch server") from None
        if reply.get("problem") and reply["problem"] != self._problem:
            complain(reply["problem"])
        self._problem = reply.get("problem")
        return found

    def ago_s(self, moment: str) -> float:
        """By the server's clock, from which this machine's may be hours apart."""
        at = datetime.fromisoformat(moment.replace("Z", "+00:00"))
        return (self._answered_at - at).total_seconds()

    def find_run(self, name: str, *, by_job: bool) -> dict[str, Any]:
        """By its id or the start of it; else the newest run of a job of that name."""
        name = name.strip()
        runs = [run for run in self.list("runs", search=name) if run["id"].startswith(name)]
        exact = [run for run in runs if run["id"] == name]
        runs = exact or (by_job and self.list("runs", job=name, limit=1)) or runs
        if name and len(runs) == 1:
            return runs[0]
        what = "several runs begin with" if name and runs else "there is no run"
        raise RemoteError(f"{what} {name!r}: `rankwatch status` lists them")


def _users_server(token: str) -> tuple[str, str] | None:
    from rankwatch_server.client import named_in

    try:
        return named_in(server_file(), token)
    except HomeError as error:
        complain(error)
        return None


def detail_of(response: httpx.Response) -> str:
    try:
        return str(response.json()["detail"])
    except (ValueError, LookupError, TypeError):
        return ""
