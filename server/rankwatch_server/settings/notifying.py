"""Where alerts are sent. The URLs are secrets, so no message here may quote one."""

from __future__ import annotations

import logging
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field
from pydantic_core import PydanticCustomError
from pydantic_settings import NoDecode


def _split(value: object) -> object:
    if isinstance(value, str):
        return value.split()
    if isinstance(value, list | tuple):
        return [url for each in value for url in str(each).split()]
    return value


def _is_http(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _check_http(urls: list[str]) -> list[str]:
    if not all(_is_http(url) and url.isprintable() for url in urls):
        raise PydanticCustomError(
            "url", "each address needs http:// or https://, a host, and a valid port if it has one"
        )
    return urls


def _check_apprise(urls: list[str]) -> list[str]:
    if not urls:
        return urls
    try:
        import apprise
    except ImportError:
        raise PydanticCustomError(
            "extra", "apprise is not installed: pip install 'rankwatch[apprise]'"
        ) from None
    # Its complaints quote the URL, now and whenever a delivery fails.
    logging.getLogger("apprise").setLevel(logging.CRITICAL + 1)
    for number, url in enumerate(urls, start=1):
        try:
            known = apprise.Apprise.instantiate(url) is not None
        except Exception:  # each of its plugins parses in its own way
            known = False
        if not known:
            raise PydanticCustomError(
                "url", "apprise does not understand address {number}", {"number": number}
            )
    return urls


def _check_severity(severity: str) -> str:
    if severity.lower() not in ("warning", "critical"):
        raise PydanticCustomError("severity", "it must be warning or critical")
    return severity.lower()


_Urls = Annotated[list[str], NoDecode, BeforeValidator(_split)]
_HttpUrls = Annotated[_Urls, AfterValidator(_check_http)]
_AppriseUrls = Annotated[_Urls, AfterValidator(_check_apprise)]
_Severity = Annotated[str, AfterValidator(_check_severity)]


class Notifying(BaseModel):
    webhook: _HttpUrls = Field([], repr=False, description="A URL that gets alerts as JSON.")
    webhook_severity: _Severity = Field(
        "warning", description="The least severity for webhooks: warning or critical."
    )
    slack: _HttpUrls = Field([], repr=False, description="The URL of a Slack incoming webhook.")
    slack_severity: _Severity = Field(
        "warning", description="The least severity for Slack: warning or critical."
    )
    alertmanager: _HttpUrls = Field([], repr=False, description="The URL of an Alertmanager.")
    alertmanager_severity: _Severity = Field(
        "warning", description="The least severity for Alertmanager: warning or critical."
    )
    apprise: _AppriseUrls = Field(
        [], repr=False, description="An Apprise URL, for mail and other chat services."
    )
    apprise_severity: _Severity = Field(
        "warning", description="The least severity for Apprise: warning or critical."
    )
