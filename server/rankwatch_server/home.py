"""What the server and the commands keep in the folder that a user's machines share."""

from __future__ import annotations

import contextlib
import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from rankwatch.transport import home


def path(*parts: str) -> Path:
    return Path(home.folder(), *parts)


def prepared(*parts: str) -> Path:
    """A folder, made if need be, that only this user can enter."""
    path().mkdir(0o700, parents=True, exist_ok=True)
    path(*parts).mkdir(0o700, exist_ok=True)
    return path(*parts)


@contextlib.contextmanager
def announced(file: Path, url: str, token: str | None) -> Iterator[None]:
    """Names a server to the user's other machines, for a while. Raises ``OSError``."""
    text = json.dumps({"url": url, "token": token})
    with _draft(file, text) as draft:
        draft.replace(file)
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            if file.read_text() == text:  # a newer server may have taken over
                file.unlink()


def write_once(file: Path, text: str) -> None:
    """Of several machines that try at once, one wins, and none sees half of a file."""
    with _draft(file, text) as draft, contextlib.suppress(FileExistsError):
        os.link(draft, file)


@contextlib.contextmanager
def _draft(file: Path, text: str) -> Iterator[Path]:
    descriptor, name = tempfile.mkstemp(dir=file.parent)  # for this user alone
    try:
        with open(descriptor, "w") as draft:
            draft.write(text)
        yield Path(name)
    finally:
        Path(name).unlink(missing_ok=True)
