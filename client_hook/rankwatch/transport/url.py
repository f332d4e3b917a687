"""Reads the server's URL as people type it."""

from __future__ import annotations

import re
from dataclasses import dataclass
from urllib.parse import quote, urlsplit

DEFAULT_PORT = 8642
DEFAULT_URL = f"http://127.0.0.1:{DEFAULT_PORT}"
_IS_SECURE = {"http": False, "ws": False, "https": True, "wss": True}
_INGEST_PATH = "/api/v1/ingest"
#: Carries the URL that a rank was given, of which a proxy hides the scheme and the prefix.
URL_HEADER = "Rankwatch-Url"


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

    @property
    def short_url(self) -> str:
        """As a browser shows it, without the scheme's own port."""
        root = self.url[: len(self.url) - len(self.prefix)]
        return root.removesuffix(":443" if self.secure else ":80") + self.prefix

    def ingest_url(self, job: str) -> str:
        return f"ws{self.url[len('http') :]}{_INGEST_PATH}?job={quote(job, safe='')}"


def parse_address(text: str) -> Address:
    """Raises ``ValueError`` with the reason. A bare host gets rankwatch's own port."""
    text = re.sub(r"\s*([:/])\s*", r"\1", text.strip().strip("'\"").strip())
    scheme, has_scheme, rest = text.partition("://")
    scheme, rest = (scheme.lower(), rest) if has_scheme else ("http", text)
    if scheme not in _IS_SECURE:
        raise ValueError("it must start with http:// or https://")
    place, slash, path = rest.partition("/")
    if place.count(":") > 1 and not {"[", "@"} & set(place):
        place = f"[{place}]"
    parts = urlsplit(f"//{place}{slash}{path}")
    if not parts.hostname or " " in parts.hostname:
        raise ValueError("it names no host")
    try:
        port = parts.port
    except ValueError:
        raise ValueError("its port must be a number up to 65535") from None
    secure = _IS_SECURE[scheme]
    usual_port = DEFAULT_PORT if not has_scheme else 443 if secure else 80
    prefix = quote(parts.path.rstrip("/").removesuffix(_INGEST_PATH), safe="/%:@+,=")
    return Address(parts.hostname, port or usual_port, secure, prefix)


def is_token(text: str) -> bool:
    """Whether it can travel in a header."""
    return re.fullmatch(r"[!-~]+", text) is not None
