"""Turn other frameworks into the same facts. Each loads only when the job imports its framework."""

from __future__ import annotations

import functools
import importlib
import sys

from rankwatch.facts import facts
from rankwatch.patching import when_imported

#: The module whose import sets an adapter off.
_ADAPTERS = {"horovod.torch": "horovod", "mxnet": "mxnet", "torch_xla": "xla"}


def install() -> None:
    for framework, adapter in _ADAPTERS.items():
        when_imported(framework, functools.partial(_attach, framework, adapter))


def _attach(framework: str, adapter: str) -> None:
    try:
        package = framework.partition(".")[0]
        facts.versions[package] = str(getattr(sys.modules[package], "__version__", "unknown"))
        importlib.import_module(f"{__name__}.{adapter}").attach(sys.modules[framework])
    except Exception as error:
        facts.failed(adapter, error)
