"""A real browser whose pages fail the test if they log an error or reach outside."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator

import pytest
from playwright.sync_api import Browser, ConsoleMessage, Page, expect, sync_playwright

from tests.support import chromium
from tests.support.server import Server

PATIENCE_MS = 60_000


@pytest.fixture
def own_server(tmp_path):
    """For tests that load a server heavily, restart it, or read its whole list of runs."""
    with Server(tmp_path) as running:
        yield running
    assert "Traceback" not in running.log.read_text()


# Playwright keeps an event loop running in this thread, which other modules' tests must not meet.
@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    if not (path := chromium.path()):
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(chromium.MISSING)
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path)
        yield browser
        browser.close()


@pytest.fixture
def visit(browser: Browser) -> Iterator[Callable[..., Page]]:
    """``visit(root, query)`` opens the dashboard that is served under the URL ``root``."""
    # A zone away from UTC shows up any mixing of local and server times.
    context = browser.new_context(
        viewport={"width": 1440, "height": 900},
        timezone_id="Asia/Kolkata",
        permissions=["clipboard-read", "clipboard-write"],
    )
    context.set_default_timeout(PATIENCE_MS)
    problems: list[str] = []

    def open_page(root: str, query: str = "", *, tolerate: tuple[str, ...] = ()) -> Page:
        def check_message(message: ConsoleMessage) -> None:
            if message.type == "error" and not any(part in message.text for part in tolerate):
                problems.append(f"console: {message.text}")

        def check_url(url: str) -> None:
            if not url.replace("ws://", "http://", 1).startswith(f"{root}/"):
                problems.append(f"outside request: {url}")

        page = context.new_page()
        page.on("console", check_message)
        page.on("pageerror", lambda error: problems.append(f"uncaught: {error}"))
        page.on("request", lambda request: check_url(request.url))
        page.on("websocket", lambda socket: check_url(socket.url))
        page.goto(f"{root}/{query}")
        return page

    yield open_page
    context.close()
    assert problems == []
