"""``rankwatch serve``"""

from __future__ import annotations

import contextlib
import inspect
import logging
import socket
from typing import TYPE_CHECKING, Any

import pydantic
import typer

from rankwatch.address import DEFAULT_PORT, DEFAULT_URL
from rankwatch_server.cli.errors import fail
from rankwatch_server.diagnosis.thresholds import Thresholds
from rankwatch_server.settings import Settings

if TYPE_CHECKING:
    from rankwatch_server.api.serving import Server


def serve(**flags: Any) -> None:
    """Start the server and its dashboard. Each flag has a RANKWATCH_* variable too."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("rankwatch").setLevel(logging.INFO)
    server = make_server(**flags)
    typer.echo(f"Dashboard: {server.url}")
    typer.echo("In the training script: import rankwatch; rankwatch.watch()")
    if server.url != DEFAULT_URL:
        typer.echo(f"In the job's environment: export RANKWATCH_URL={server.url}")
    with contextlib.suppress(KeyboardInterrupt):
        server.serve_forever()


def make_server(**flags: Any) -> Server:
    # These take a second to import, which the other commands should not pay.
    from rankwatch_server.api.serving import ListenError, Server
    from rankwatch_server.store.database import StoreError

    try:
        return Server(Settings(**{name: v for name, v in flags.items() if v is not None}))
    except pydantic.ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        source = _flag(name) if flags.get(name) is not None else f"RANKWATCH_{name.upper()}"
        fail(f"{source} is {problem['input']!r}: {problem['msg'].lower()}")
    except (ListenError, StoreError) as error:
        fail(error)


def default_port() -> int:
    """For a server that a command starts in passing: the usual port, or any free one."""
    try:
        socket.create_server(("127.0.0.1", DEFAULT_PORT)).close()
    except OSError:
        return 0
    return DEFAULT_PORT


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _parameters() -> list[inspect.Parameter]:
    return [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            annotation=field.annotation,
            default=typer.Option(
                None,
                _flag(name),
                help=field.description,
                show_default=str(field.default),
                rich_help_panel="Thresholds" if name in Thresholds.model_fields else "Server",
            ),
        )
        for name, field in Settings.model_fields.items()
    ]


# The flags are the settings, so that the two cannot drift apart.
serve.__signature__ = inspect.Signature(_parameters())  # type: ignore[attr-defined]
serve.__annotations__ = {each.name: each.annotation for each in _parameters()}
