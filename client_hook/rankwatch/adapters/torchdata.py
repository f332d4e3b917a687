"""torchdata's loader never calls ``DataLoader.__iter__``, though its iterators are torch's."""

from __future__ import annotations

from typing import Any

from rankwatch.patching import patch
from rankwatch.probes import loaders


def attach(module: Any) -> None:
    patch(module.StatefulDataLoader, "__iter__", loaders.wrap_iter)
