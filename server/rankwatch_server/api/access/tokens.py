"""Settles which token a server has, if any."""

from __future__ import annotations

import logging
import os
import secrets
from pathlib import Path

from rankwatch.transport.url import is_token
from rankwatch_server import home
from rankwatch_server.api.configuring import SettingError
from rankwatch_server.settings import Settings

log = logging.getLogger("rankwatch")


def choose(settings: Settings, *, exposed: bool) -> tuple[str | None, bool]:
    """The token, and whether it is of our own making, so that the user must be shown it."""
    if settings.token is not None:
        return settings.token, False
    if settings.token_file:
        try:
            return _kept_in(Path(settings.token_file).expanduser())
        except OSError as error:
            raise SettingError(
                f"cannot use the token file {settings.token_file}: {error.strerror}"
            ) from None
    if not exposed:
        return None, False
    try:
        file = home.prepared() / "token"
        if not file.exists():
            home.write_once(file, f"{_generate()}\n")
        return _kept_in(file)[0], True
    except OSError as error:
        log.warning("cannot keep the token in %s (%s)", home.path(), error.strerror)
        return _generate(), True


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
