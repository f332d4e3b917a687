"""``rankwatch demo``"""

from __future__ import annotations

import importlib.util
import tempfile
from typing import Annotated

import typer

from rankwatch_server.cli.errors import fail
from rankwatch_server.cli.serve import default_port, make_server
from rankwatch_server.demo import DEFAULT_SCENARIO, scenarios
from rankwatch_server.demo.launching import DemoJob


def demo(
    scenario: Annotated[
        str, typer.Argument(help="What goes wrong; see --list.")
    ] = DEFAULT_SCENARIO,
    show_list: Annotated[bool, typer.Option("--list", help="List the scenarios.")] = False,
    host: Annotated[str | None, typer.Option(help="The address to listen on.")] = None,
    port: Annotated[
        int | None, typer.Option(help="By default 8642, or any free port if that is taken.")
    ] = None,
    db: Annotated[str | None, typer.Option(help="Keep the run in this database.")] = None,
) -> None:
    """Start a server and a real four-rank gloo job that goes wrong. Ctrl-C ends both."""
    known = scenarios()
    if show_list:
        for name, each in known.items():
            typer.echo(f"{name:<21}{each.description}")
        return
    chosen = known.get(scenario.strip().lower().replace("-", "_"))
    if chosen is None:
        fail(f"there is no scenario {scenario!r}; choose from {', '.join(known)}")
    if importlib.util.find_spec("torch") is None:
        fail("the demo needs PyTorch: pip install torch")
    with tempfile.TemporaryDirectory(prefix="rankwatch-demo-") as folder:
        port = default_port() if port is None else port
        server = make_server(host=host, port=port, db=db or f"{folder}/demo.db")
        typer.echo(f"{chosen.description}\n\n    Dashboard: {server.url}/?job={chosen.job}\n")
        typer.echo("The job's own output follows. Press Ctrl-C to stop.\n")
        with DemoJob(chosen, server.url, folder) as job:
            server.before_shutdown = job.kill
            server.serve_forever()
