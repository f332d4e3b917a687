"""Finds the folders that a wheel holds inside the package, and a checkout at its root."""

from __future__ import annotations

import importlib.util
from pathlib import Path


def folder(name: str) -> Path:
    package = Path(__file__).resolve().parent
    return package / name if (package / name).is_dir() else package.parents[1] / name


def plotly() -> Path:
    """The script that ships in Plotly's Python package, which takes a second to import."""
    found = importlib.util.find_spec("plotly")
    assert found is not None
    assert found.origin is not None
    return Path(found.origin).parent / "package_data/plotly.min.js"
