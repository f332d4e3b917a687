"""Which values of Host and Origin are this server's own.

A page from anywhere can make its visitor's browser call a server on loopback: directly, which
shows in Origin, or by pointing its own name at our address, which shows in Host.
"""

from __future__ import annotations

import ipaddress
import socket
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from rankwatch_server.settings import Settings
from rankwatch_server.settings.access import ANY_HOST

_DEFAULT_PORTS = {"http": 80, "https": 443}


class Hosts:
    def __init__(self, settings: Settings, *, exposed: bool) -> None:
        machine = socket.gethostname()
        own = ["localhost", "*.localhost", settings.host, machine, machine.partition(".")[0]]
        if exposed:  # this may ask DNS, for which a server on loopback should not wait
            own.append(socket.getfqdn())
        self._public = _place(settings.public_url or "")
        if self._public:
            own.append(self._public[0])
        self._hosts = [name.lower() for name in own] + settings.allowed_host
        # Answering to any name is one thing, and answering to any site's scripts another.
        self._origins = [name for name in settings.allowed_host if name != ANY_HOST]

    def accepts_host(self, host: str) -> bool:
        place = _place(f"http://{host}")
        return place is not None and (_is_address(place[0]) or _matches(place[0], self._hosts))

    def accepts_origin(self, origin: str, host: str) -> bool:
        """The port counts: on a shared machine, the next one is somebody else's."""
        place = _place(origin)
        if place is None:
            return False
        asked = _place(f"{origin.partition(':')[0]}://{host}")  # a proxy may have ended TLS
        return place in (asked, self._public) or _matches(place[0], self._origins)


def _place(url: str) -> tuple[str, int] | None:
    try:
        parts = urlsplit(url)
        port = parts.port or _DEFAULT_PORTS[parts.scheme]
    except (ValueError, KeyError):
        return None
    return (parts.hostname.rstrip("."), port) if parts.hostname else None


def _matches(name: str, patterns: list[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _is_address(name: str) -> bool:
    """Nobody can point an address elsewhere, as they can a name."""
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
