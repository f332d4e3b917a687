"""The ``rankwatch`` command."""

from __future__ import annotations

from typing import Annotated

import typer

from rankwatch import __version__
from rankwatch_server.cli import demo, serve

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(serve.serve)
app.command()(demo.demo)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"rankwatch {__version__}")
        raise typer.Exit


@app.callback()
def _rankwatch(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """A live monitor for multi-rank training jobs: which rank, why, at which line, what to do."""


def main() -> None:
    app(prog_name="rankwatch")
