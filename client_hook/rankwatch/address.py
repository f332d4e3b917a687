"""Reads the server's URL as people type it."""

from __future__ import annotations

from dataclasses import dataclass
from urllib.parse import quote, urlsplit

DEFAULT_PORT = 8642
DEFAULT_URL = f"http://127.0.0.1:{DEFAULT_PORT}"
_IS_SECURE = {"http": False, "ws": False, "https": True, "wss": True}


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    secure: bool = False
    prefix: str = ""

    @property
    def url(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'https' if self.secure else 'http'}://{host}:{self.port}{self.prefix}"

    def ingest_url(self, job: str) -> str:
        return f"ws{self.url[len('http') :]}/api/v1/ingest?job={quote(job, safe='')}"


def parse_address(text: str) -> Address:
    """Raises ``ValueError`` with the reason. A bare host gets rankwatch's own port."""
    text = text.strip().strip("'\"")
    bare = "://" not in text
    if bare and text.count(":") > 1 and "[" not in text:
        text = f"[{text}]"
    parts = urlsplit(f"http://{text}" if bare else text)
    if parts.scheme not in _IS_SECURE:
        raise ValueError("it must start with http:// or https://")
    if not parts.hostname or " " in parts.hostname:
        raise ValueError("it names no host")
    secure = _IS_SECURE[parts.scheme]
    port = parts.port or (DEFAULT_PORT if bare else 443 if secure else 80)
    return Address(parts.hostname, port, secure, parts.path.rstrip("/"))
