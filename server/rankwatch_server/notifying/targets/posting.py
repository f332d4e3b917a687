"""One HTTP POST, with every failure put into words that reveal nothing of the URL."""

from __future__ import annotations

import contextlib
import functools
import ipaddress
import logging
import os
import socket
import ssl
import time
from email.utils import parsedate_to_datetime

import httpx

from rankwatch import __version__
from rankwatch_server.notifying.targets.base import DeliveryError

TIMEOUT_S = 10.0
MAX_RETRY_AFTER_S = 3600.0
PASSING_STATUSES = (408, 425, 429)

# It logs the URL of every request at the level INFO.
logging.getLogger("httpx").setLevel(logging.WARNING)


def post(url: str, body: object) -> None:
    try:
        # Streamed and never read, so that an endless answer costs nothing.
        with _client(_is_loopback(httpx.URL(url).host)).stream("POST", url, json=body) as answer:
            status, retry_after = answer.status_code, answer.headers.get("Retry-After", "")
    except httpx.InvalidURL:
        raise DeliveryError("its URL is not valid", permanent=True) from None
    except httpx.HTTPError as error:
        raise DeliveryError(_reason(error)) from None
    if not 200 <= status < 300:
        raise DeliveryError(
            f"it answered {status} {httpx.codes.get_reason_phrase(status)}".rstrip(),
            permanent=status < 500 and status not in PASSING_STATUSES,
            retry_after_s=min(MAX_RETRY_AFTER_S, _seconds(retry_after)),
        )


@functools.cache
def _client(direct: bool) -> httpx.Client:
    """Many clusters reach Slack only through ``https_proxy``, but no proxy reaches our loopback."""
    return httpx.Client(
        timeout=TIMEOUT_S,
        headers={"User-Agent": f"rankwatch/{__version__}"},
        transport=httpx.HTTPTransport() if direct else None,
    )


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _reason(error: httpx.HTTPError) -> str:
    if isinstance(error, httpx.TimeoutException):
        return f"it did not answer in {TIMEOUT_S:.0f} s"
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, ssl.SSLCertVerificationError):
            return "its certificate is not trusted; SSL_CERT_FILE names other authorities"
        if isinstance(cause, ssl.SSLError):
            return "TLS failed"
        if isinstance(cause, socket.gaierror):
            return "its host name does not resolve"
        if isinstance(cause, OSError) and cause.errno:
            return os.strerror(cause.errno).lower()
        cause = cause.__cause__ or cause.__context__
    return f"the request failed ({type(error).__name__})"


def _seconds(retry_after: str) -> float:
    if retry_after.isdecimal():
        return float(retry_after)
    with contextlib.suppress(ValueError, OverflowError):
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    return 0.0
