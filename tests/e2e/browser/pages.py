"""What the browser tests do to a page, and read from it."""

from __future__ import annotations

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import Locator, Page

MARKUP = '<img src="x"> & <b>bold</b>'
PHONE = {"width": 390, "height": 800}


def panel(page: Page, name: str) -> Locator:
    return page.get_by_role("region", name=name, exact=True)


def labels(page: Page, text: str) -> Locator:
    return page.locator("#progress .annotation", has_text=text)


def wait_for_updates(page: Page) -> None:
    """The table of ranks follows the feed whatever the zoom, which a chart of the past does not."""
    for _ in range(3):
        page.wait_for_event("requestfinished", lambda request: "/ranks?" in request.url)


def time_axis(page: Page) -> list[str]:
    return page.locator("#progress .chart").evaluate("chart => chart.layout.xaxis.range")


def chart_points(page: Page) -> list[str]:
    return page.locator("#progress .chart").evaluate("chart => chart.data?.[0]?.x ?? []")


def drag_across_chart(page: Page, start: float = 0.2, stop: float = 0.8) -> None:
    area = page.locator("#progress .nsewdrag")
    area.scroll_into_view_if_needed()
    box = area.bounding_box()
    assert box
    middle = box["y"] + box["height"] / 2
    page.mouse.move(box["x"] + start * box["width"], middle)
    page.mouse.down()
    page.mouse.move(box["x"] + stop * box["width"], middle, steps=4)
    page.mouse.up()


def assert_accessible(page: Page) -> None:
    """In both themes, axe-core finds nothing serious."""
    for theme in ("dark", "light"):
        page.emulate_media(color_scheme=theme)
        serious = [
            (theme, violation["id"], node["html"], node["failureSummary"])
            for violation in Axe().run(page).response["violations"]
            if violation["impact"] in ("serious", "critical")
            for node in violation["nodes"]
        ]
        assert not serious, "\n".join(map(str, serious))
