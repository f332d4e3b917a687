"""A real browser signs in once, and draws the charts under the policy."""

from playwright.sync_api import expect

from tests.e2e.access.clients import TOKEN
from tests.e2e.browser.pages import labels
from tests.support.crowd import Crowd

REFUSALS = ("401", "WebSocket connection")


def test_the_form_asks_once(guarded, visit):
    page = visit(guarded.url, "?run=any", tolerate=(*REFUSALS, "404"))
    field = page.get_by_label("Token", exact=True)
    field.fill("wrong")
    field.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("That is not this server's token.")
    field.fill(f" {TOKEN} ")
    field.press("Enter")
    expect(field).to_have_count(0)
    expect(visit(guarded.url).locator("#connection")).to_have_text("Connected")


def test_a_link_signs_in_and_the_charts_are_drawn(guarded, visit):
    with Crowd(guarded.url, 128, token=TOKEN, slow=3) as crowd:
        page = visit(guarded.url, f"?run={crowd.run}#token={TOKEN}")
        expect(labels(page, "median rank")).to_be_visible()
        expect(page.locator(".heatmaplayer image")).to_be_attached()
        assert page.url == f"{guarded.url}/?run={crowd.run}"
