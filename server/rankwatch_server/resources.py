"""Finds the folders that a wheel holds inside the package, and a checkout at its root."""

from __future__ import annotations

from pathlib import Path


def folder(name: str) -> Path:
    package = Path(__file__).resolve().parent
    return package / name if (package / name).is_dir() else package.parents[1] / name
