"""Which ranks an optimizer's gradients are averaged with, under DDP, FSDP or Horovod."""

from __future__ import annotations

import collections
from typing import Any, NamedTuple

from rankwatch import patching
from rankwatch.probes import ddp, fsdp

MAX_NAMES = 256

_names: collections.Counter[str] = collections.Counter()


class Replicas(NamedTuple):
    #: Equal on all of those ranks.
    key: str
    #: Equal where the optimizer is over the same parameters.
    name: str
    model: ddp.Replica | None = None
    is_sharded: bool = False


def parameters_of(optimizer: Any) -> list[Any]:
    return [each for group in optimizer.param_groups for each in group["params"]]


def find(optimizer: Any) -> Replicas | None:
    parameters, own = parameters_of(optimizer), vars(optimizer)
    shape = f"{len(optimizer.param_groups)}.{len(parameters)}"
    for model in tuple(ddp.replicas.values()):
        places = [model.parameters[id(x)] for x in parameters if id(x) in model.parameters]
        if places and model.lane is not None and len(model.lane.members) > 1:
            return Replicas(model.lane.key, f"{model.name}.{min(places)}.{shape}", model)
    with patching.plain_tensors():
        if fsdp.replicas is not None and any(map(fsdp.is_sharded, parameters)):
            return Replicas(fsdp.replicas, shape, is_sharded=True)
    if "_allreduce_delay" in own and "_parameter_names" in own:  # Horovod's DistributedOptimizer
        process_set = getattr(own.get("process_set"), "process_set_id", 0)
        return Replicas(f"hvd{process_set}", shape)
    return None


def numbered(name: str) -> str:
    """Tells an optimizer from an earlier one over the same parameters."""
    if len(_names) >= MAX_NAMES:
        _names.clear()
    _names[name] += 1
    return f"{name}#{_names[name]}"


def reset() -> None:
    _names.clear()
    fsdp.replicas = None
