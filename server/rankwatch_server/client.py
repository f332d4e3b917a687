"""How this package's own commands reach a server."""

from __future__ import annotations

import os
import ssl

import httpx

from rankwatch.transport.home import ServerFile

TIMEOUT_S, PROBE_S = 5.0, 2.0


def connect(url: str, token: str = "") -> httpx.Client:
    """Like the hook, it trusts the system's certificates and obeys no proxy variable."""
    token = (token or os.environ.get("RANKWATCH_TOKEN", "")).strip()
    headers = {b"Authorization": f"Bearer {token}".encode()} if token else {}
    verify = ssl.create_default_context() if url.startswith("https:") else True
    return httpx.Client(
        base_url=url, headers=headers, timeout=TIMEOUT_S, verify=verify, trust_env=False
    )


def answers(url: str, token: str = "") -> bool:
    """Whether a server is there, and lets us in."""
    try:
        with connect(url, token) as client:
            reply = client.get("/api/v1/runs", params={"limit": 1}, timeout=PROBE_S)
            return "runs" in reply.raise_for_status().json()
    except (httpx.HTTPError, ValueError, TypeError):
        return False


def named_in(file: str, token: str) -> tuple[str, str] | None:
    """The URL and token of the server that a file names, if it answers. Raises ``HomeError``."""
    target = ServerFile(file).read()
    found = target and (target.address.url, token.strip() or target.token or "")
    return found if found and answers(*found) else None


def point(client: httpx.Client, url: str, token: str) -> None:
    client.base_url = httpx.URL(url)
    if token:
        client.headers["Authorization"] = f"Bearer {token}"
