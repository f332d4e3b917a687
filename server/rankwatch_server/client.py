"""How this package's own commands reach a server."""

from __future__ import annotations

import os
import ssl

import httpx

TIMEOUT_S = 5.0


def connect(url: str, token: str = "") -> httpx.Client:
    """Like the hook, it trusts the system's certificates and obeys no proxy variable."""
    token = (token or os.environ.get("RANKWATCH_TOKEN", "")).strip()
    headers = {b"Authorization": f"Bearer {token}".encode()} if token else {}
    verify = ssl.create_default_context() if url.startswith("https:") else True
    return httpx.Client(
        base_url=url, headers=headers, timeout=TIMEOUT_S, verify=verify, trust_env=False
    )
