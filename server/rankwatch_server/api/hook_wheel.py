"""This server's own hook as a wheel, so that a job's machine can install it with one URL.

The format: https://packaging.python.org/en/latest/specifications/binary-distribution-format/
"""

from __future__ import annotations

import base64
import functools
import hashlib
import io
import zipfile
from pathlib import Path

import rankwatch

_STEM = f"rankwatch_hook-{rankwatch.__version__}"
NAME = f"{_STEM}-py3-none-any.whl"

#: As in client_hook/pyproject.toml.
_METADATA = f"""Metadata-Version: 2.1
Name: rankwatch-hook
Version: {rankwatch.__version__}
Requires-Python: >=3.9
Requires-Dist: websockets>=13
"""
_WHEEL = "Wheel-Version: 1.0\nGenerator: rankwatch\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


@functools.cache
def build() -> bytes:
    package, about = Path(rankwatch.__file__).parent, f"{_STEM}.dist-info"
    files = {
        path.relative_to(package.parent).as_posix(): path.read_bytes()
        for path in sorted([*package.rglob("*.py"), package / "py.typed"])
    }
    files |= {f"{about}/METADATA": _METADATA.encode(), f"{about}/WHEEL": _WHEEL.encode()}
    record = [f"{name},sha256={_digest(data)},{len(data)}\n" for name, data in files.items()]
    files[f"{about}/RECORD"] = "".join([*record, f"{about}/RECORD,,\n"]).encode()
    with zipfile.ZipFile(whole := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as wheel:
        for name, data in files.items():
            wheel.writestr(name, data)
    return whole.getvalue()


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
