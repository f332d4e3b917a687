"""One module for each thing observed. A probe that cannot attach says so, and the rest go on."""

from __future__ import annotations

from typing import Any


def install() -> None:
    from rankwatch.patching import when_imported
    from rankwatch.probes import pauses

    pauses.install()
    when_imported("torch", "torch", _attach_to_torch)


def reset() -> None:
    """Forget the parent's state in a forked child."""
    from rankwatch.probes import devices, endings, groups, replicas

    devices.reset()
    endings.reset()
    groups.reset()
    replicas.reset()


def _attach_to_torch(torch: Any) -> None:
    from rankwatch import backends, calls, facts, passes
    from rankwatch.patching import hide_from_compiler, recognise_compiler
    from rankwatch.probes import (
        collectives,
        devices,
        groups,
        join,
        loaders,
        pauses,
        recorder,
        replicas,
        stacks,
        steps,
    )

    facts.facts.versions["torch"] = str(getattr(torch, "__version__", "unknown"))
    recognise_compiler(torch)
    hide_from_compiler(calls, calls.Call, facts.Facts, facts.Lane, passes, passes.PassRecord)
    hide_from_compiler(backends, groups.GroupLane, pauses, stacks)
    for probe in (stacks, recorder, devices, loaders, steps, groups, collectives, join, replicas):
        try:
            hide_from_compiler(probe)
            probe.attach(torch)
        except Exception as error:
            facts.facts.failed(probe.__name__.rpartition(".")[2], error)
