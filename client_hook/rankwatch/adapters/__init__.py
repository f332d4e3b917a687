"""Turn other frameworks into the same facts. Each loads only when the job imports its framework."""

from __future__ import annotations

import functools
import importlib
import sys
from typing import Any

from rankwatch.facts import facts
from rankwatch.patching import when_imported

#: The module whose import sets an adapter off.
_ADAPTERS = {
    "accelerate.data_loader": "accelerate",
    "horovod.torch": "horovod",
    "jax": "jax",
    "lightning.pytorch.loops.training_epoch_loop": "lightning",
    "mxnet": "mxnet",
    "pytorch_lightning.loops.training_epoch_loop": "lightning",
    "ray.train.v2._internal.execution.context": "ray_train",
    "ray.train.v2._internal.execution.worker_group.thread_runner": "ray_train",
    "torch_xla": "xla",
    "torchdata.stateful_dataloader.stateful_dataloader": "torchdata",
    "transformers.trainer": "transformers",
}
NAMES = tuple(_ADAPTERS.values())


def install() -> None:
    for framework, adapter in _ADAPTERS.items():
        when_imported(framework, adapter, functools.partial(_load, framework, adapter))


def _load(framework: str, adapter: str, module: Any) -> None:
    package = framework.partition(".")[0]
    if version := vars(sys.modules[package]).get("__version__"):
        facts.versions[package] = str(version)
    importlib.import_module(f"{__name__}.{adapter}").attach(module)
