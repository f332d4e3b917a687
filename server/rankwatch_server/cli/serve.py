"""``rankwatch serve``"""

from __future__ import annotations

import contextlib
import inspect
import logging
import signal
import socket
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_origin

import typer

from rankwatch.transport.home import server_file
from rankwatch.transport.url import DEFAULT_PORT, DEFAULT_URL
from rankwatch_server import home
from rankwatch_server.api.configuring import SECRET, SettingError, flag, read_settings
from rankwatch_server.cli.errors import complain, fail
from rankwatch_server.diagnosis.thresholds import Thresholds
from rankwatch_server.settings import Settings
from rankwatch_server.settings.access import Access
from rankwatch_server.settings.notifying import Notifying

if TYPE_CHECKING:
    from pydantic.fields import FieldInfo

    from rankwatch_server.api.serving import Server

_PANELS = {
    "Thresholds": Thresholds.model_fields,
    "Access": Access.model_fields,
    "Notifications": Notifying.model_fields,
}


def serve(stray: list[str] | None = None, **flags: Any) -> None:
    """Start the server and its dashboard. Each flag has a RANKWATCH_* variable too."""
    if stray:  # Click would quote it, and it may be a second secret after one flag
        fail("serve takes only flags, each with one value; repeat a flag to give it several")
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("rankwatch").setLevel(logging.INFO)
    server = make_server(**flags)
    typer.echo(f"Dashboard: {server.link()}")
    typer.echo("In the training script: import rankwatch; rankwatch.watch()")
    if server.public_url != DEFAULT_URL:
        typer.echo(f"In the job's environment: export RANKWATCH_URL={server.public_url}")
    if server.token_is_new:
        typer.echo(f"In the job's environment: export RANKWATCH_TOKEN={server.token}")
    elif server.token is not None:
        typer.echo("In the job's environment: set RANKWATCH_TOKEN to this server's token")
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        if server.is_exposed:
            _announce(server, stack)
            server.before_shutdown = stack.close  # uvicorn ends by raising its signal again
        server.serve_forever()


def _announce(server: Server, stack: contextlib.ExitStack) -> None:
    def end(number: int, _: object) -> None:
        stack.close()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    signal.signal(signal.SIGTERM, end)  # until uvicorn takes the signal
    try:
        home.prepared()
        stack.enter_context(home.announced(Path(server_file()), server.url, server.token))
    except OSError as error:
        complain(f"cannot write {server_file()} ({error.strerror}), so jobs need those variables")
    else:
        typer.echo(f"Jobs that share {home.path()} find this server without variables.")


def make_server(**flags: Any) -> Server:
    try:
        settings = read_settings(**flags)
    except SettingError as error:
        fail(error)
    # These take a second to import, which the other commands should not pay.
    from rankwatch_server.api.serving import ListenError, Server
    from rankwatch_server.store.database import StoreError

    try:
        return Server(settings)
    except (ListenError, SettingError, StoreError) as error:
        fail(error)


def default_port() -> int:
    """For a server that a command starts in passing: the usual port, or any free one."""
    try:
        socket.create_server(("127.0.0.1", DEFAULT_PORT)).close()
    except OSError:
        return 0
    return DEFAULT_PORT


def _flag_type(name: str, field: FieldInfo) -> Any:
    if get_origin(field.annotation) is list:
        return list[str]
    # Click quotes a value that it cannot convert, so a secret is left for the settings to check.
    return str if name in SECRET and field.annotation is not bool else field.annotation


def _parameter(name: str, field: FieldInfo) -> inspect.Parameter:
    default = field.get_default(call_default_factory=True)
    panels = (title for title, names in _PANELS.items() if name in names)
    option = typer.Option(
        None,
        flag(name),
        help=field.description,
        show_default=default not in (None, [], "") and str(default),
        rich_help_panel=next(panels, "Server"),
    )
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, kind, annotation=_flag_type(name, field), default=option)


def _parameters() -> list[inspect.Parameter]:
    stray = inspect.Parameter(
        "stray",
        inspect.Parameter.KEYWORD_ONLY,
        annotation=list[str],
        default=typer.Argument(None, hidden=True, metavar="FLAG VALUE"),
    )
    return [stray, *(_parameter(name, field) for name, field in Settings.model_fields.items())]


# The flags are the settings, so that the two cannot drift apart.
serve.__signature__ = inspect.Signature(_parameters())  # type: ignore[attr-defined]
serve.__annotations__ = {each.name: each.annotation for each in _parameters()}
