"""Turn other frameworks into the same facts. Each loads only when the job imports its framework."""

from __future__ import annotations

import functools
import importlib
import sys

from rankwatch.facts import facts
from rankwatch.patching import when_imported

#: The module whose import sets an adapter off.
_ADAPTERS = {
    "accelerate.data_loader": "accelerate",
    "horovod.torch": "horovod",
    "lightning.pytorch.loops.training_epoch_loop": "lightning",
    "mxnet": "mxnet",
    "pytorch_lightning.loops.training_epoch_loop": "lightning",
    "torch_xla": "xla",
    "torchdata.stateful_dataloader.stateful_dataloader": "torchdata",
    "transformers.trainer": "transformers",
}


def install() -> None:
    for framework, adapter in _ADAPTERS.items():
        when_imported(framework, functools.partial(_attach, framework, adapter))


def _attach(framework: str, adapter: str) -> None:
    try:
        package = framework.partition(".")[0]
        if version := vars(sys.modules[package]).get("__version__"):
            facts.versions[package] = str(version)
        importlib.import_module(f"{__name__}.{adapter}").attach(sys.modules[framework])
    except Exception as error:
        facts.failed(adapter, error)
