"""Settles which token a server has, if any."""

from __future__ import annotations

import os
import secrets
from pathlib import Path

from rankwatch.transport.url import is_token
from rankwatch_server.api.configuring import SettingError
from rankwatch_server.settings import Settings


def choose(settings: Settings, *, exposed: bool) -> tuple[str | None, bool]:
    """The token, and whether it was generated just now, so that nobody knows it yet."""
    if settings.token is not None:
        return settings.token, False
    if settings.token_file:
        try:
            return _kept_in(Path(settings.token_file).expanduser())
        except OSError as error:
            raise SettingError(
                f"cannot use the token file {settings.token_file}: {error.strerror}"
            ) from None
    return (_generate(), True) if exposed else (None, False)


def _kept_in(path: Path) -> tuple[str, bool]:
    if path.exists():
        token = path.read_text(errors="replace").strip()
        if not is_token(token):
            raise SettingError(f"the token file {path} must hold one word of printable ASCII")
        return token, False
    token = _generate()
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        file.write(f"{token}\n")
    return token, True


def _generate() -> str:
    return secrets.token_hex(24)  # needs no quoting in a shell or a URL, and looks like no flag
