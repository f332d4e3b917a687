"""One module for each thing observed. A probe that cannot attach says so, and the rest go on."""

from __future__ import annotations

from typing import Any


def install() -> None:
    from rankwatch.patching import when_imported
    from rankwatch.process import collector

    collector.install()
    when_imported("torch", "torch", _attach_to_torch)


def reset() -> None:
    """Forget the parent's state in a forked child."""
    from rankwatch.probes import cuda_graphs, ddp, groups
    from rankwatch.process import exits

    cuda_graphs.reset()
    exits.reset()
    groups.reset()
    ddp.reset()


def _attach_to_torch(torch: Any) -> None:
    from rankwatch import facts
    from rankwatch.flight_recorder import backends, dump
    from rankwatch.patching import hide_from_compiler, recognise_compiler
    from rankwatch.probes import (
        collectives,
        cuda_graphs,
        ddp,
        groups,
        join,
        loaders,
        optimizer_steps,
    )
    from rankwatch.process import collector, stacks
    from rankwatch.state import calls, loader_passes

    facts.facts.versions["torch"] = str(getattr(torch, "__version__", "unknown"))
    recognise_compiler(torch)
    hide_from_compiler(
        calls, calls.Call, facts.Facts, facts.Lane, loader_passes, loader_passes.PassRecord
    )
    hide_from_compiler(backends, groups.GroupLane, collector, stacks)
    for probe in (
        stacks,
        dump,
        cuda_graphs,
        loaders,
        optimizer_steps,
        groups,
        collectives,
        join,
        ddp,
    ):
        try:
            hide_from_compiler(probe)
            probe.attach(torch)
        except Exception as error:
            facts.facts.failed(probe.__name__.rpartition(".")[2], error)
