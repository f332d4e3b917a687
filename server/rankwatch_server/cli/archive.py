"""``rankwatch export``, ``import`` and ``delete``"""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from rankwatch.terminal import printable
from rankwatch_server.cli.errors import fail
from rankwatch_server.cli.remote import Remote, RemoteError, Token, Url


def export(
    run: Annotated[str, typer.Argument(help="A run's id, or a job's name for its newest run.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="By default rankwatch-ID.json.gz.")
    ] = None,
    url: Url = "",
    token: Token = "",
) -> None:
    """Write a run, with its alerts, evidence and history, to one file."""
    remote = Remote(url, token)
    run_id = remote.find_run(run, by_job=True)["id"]
    path = (output or Path()).expanduser()
    path = path / Path(f"rankwatch-{run_id}.json.gz").name if path.is_dir() else path
    data = remote.request("GET", f"runs/{run_id}/export").content
    try:
        path.write_bytes(data)
    except OSError as error:
        fail(f"cannot write {path}: {error.strerror}")
    typer.echo(path, err=path == Path("/dev/stdout"))


def import_(
    file: Annotated[Path, typer.Argument(help="Made by `rankwatch export`.")],
    url: Url = "",
    token: Token = "",
) -> None:
    """Add an exported run to a server."""
    from rankwatch_server.archiving.exchange import MAX_BYTES

    remote, file = Remote(url, token), file.expanduser()
    try:
        if file.stat().st_size > MAX_BYTES:
            fail(f"{file} is over the limit of {MAX_BYTES >> 20} MiB")
        run = remote.request("POST", "runs/import", content=file.read_bytes()).json()
    except OSError as error:
        fail(f"cannot read {file}: {error.strerror}")
    except RemoteError as error:
        fail(f"{file} was not imported. {error}")
    typer.echo(printable(f"Imported {run['job']}: {remote.url}/?run={run['id']}"))


def delete(
    run: Annotated[str, typer.Argument(help="A run's id, or the start of it.")],
    url: Url = "",
    token: Token = "",
) -> None:
    """Delete a run that has ended, with its alerts and its history."""
    remote = Remote(url, token)
    found = remote.find_run(run, by_job=False)
    remote.request("DELETE", f"runs/{found['id']}")
    typer.echo(printable(f"Deleted run {found['id']} of {found['job']}."))
