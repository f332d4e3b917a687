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
    page.close()
    page = visit(guarded.url, tolerate=REFUSALS)
    expect(page.locator("#connection")).to_have_text("Connected")

    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token", exact=True)).to_be_visible()
    assert page.context.cookies() == []


def test_a_link_signs_in_and_the_charts_are_drawn(guarded, visit):
    with Crowd(guarded.url, 128, token=TOKEN, slow=3) as crowd:
        page = visit(guarded.url, f"?run={crowd.run}#token={TOKEN}")
        expect(labels(page, "median rank")).to_be_visible()
        expect(page.locator(".heatmaplayer image")).to_be_attached()
        assert page.url == f"{guarded.url}/?run={crowd.run}"
        with page.expect_download() as download:
            page.get_by_role("link", name="Report").click()
        assert crowd.run in download.value.path().read_text()
