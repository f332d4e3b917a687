"""A mute stops notifications and keeps the record, from the API, the command line and the page."""

import pytest
from playwright.sync_api import expect

from tests.e2e.browser.conftest import browser, visit  # noqa: F401
from tests.e2e.browser.pages import assert_accessible
from tests.e2e.notifying.incident import QUICK, Troubled
from tests.e2e.server.commands import error_of, rankwatch
from tests.support.processes import wait_until
from tests.support.server import Server


def told(hook):
    return [(each["alert"]["job"], each["event"]) for each in hook.taken()]


def test_a_muted_kind_is_kept_but_not_told_also_after_a_restart(tmp_path, receiver):
    hook = receiver()
    with Server(tmp_path, *QUICK, "--webhook", hook.url) as server:
        flags = "--job", "noisy", "--kind", "Rank-Stalled", "--for", "2 hours"
        mute, text = rankwatch(server, "mute", *flags).stdout.split(maxsplit=1)
        assert text.endswith(": every rank_stalled in noisy.\n")
        server.stop()
        server.start()
        with Troubled(server, "noisy") as noisy, Troubled(server, "other") as other:
            noisy.stall(1)
            server.wait_for_alert("noisy", "rank_stalled")
            other.stall(1)
            hook.wait_for(1)
            assert told(hook) == [("other", "fired")]

            assert rankwatch(server, "mute").stdout.startswith(mute)
            assert rankwatch(server, "unmute", mute).returncode == 0
            noisy.escalate()
            hook.wait_for(2)
            assert told(hook)[1] == ("noisy", "fired")


def test_an_alert_that_is_muted_on_its_page_only_tells_its_end(tmp_path, receiver, visit):  # noqa: F811
    hook = receiver()
    with Server(tmp_path, *QUICK, "--webhook", hook.url) as server, Troubled(server, "j") as job:
        job.stall(1)
        hook.wait_for(1)
        page = visit(server.url, f"?run={job.run}")
        page.get_by_role("button", name="Mute").click()
        question = page.get_by_role("dialog", name="Mute")
        question.get_by_label("For good").check()
        assert_accessible(page)
        question.get_by_role("button", name="Mute").click()
        mutes = page.get_by_role("list", name="Mutes")
        expect(mutes).to_contain_text("One “Rank stalled” alert is muted for good.")

        job.escalate()
        server.wait_for_alert("j", "rank_stalled", severity="critical")
        job.recover()
        hook.wait_for(2)
        assert told(hook) == [("j", "fired"), ("j", "resolved")]
        mutes.get_by_role("button", name="Unmute").click()
        expect(mutes).to_be_hidden()
        page.close()


def test_a_mute_drops_what_waits_for_a_dead_receiver_and_runs_out(tmp_path, receiver):
    hook = receiver(503)
    with Server(tmp_path, *QUICK, "--webhook", hook.url) as server, Troubled(server, "j") as job:
        job.stall(1)
        wait_until(lambda: hook.requests, "a first attempt")
        mute = {"job": "j", "kind": "rank_stalled"}
        server.http.post("/api/v1/mutes", json=mute).raise_for_status()
        empty = 'rankwatch_notices_waiting{target="webhook-1"} 0'
        wait_until(lambda: empty in server.http.get("/metrics").text, "the notice to be dropped")

        server.http.post("/api/v1/mutes", json=mute | {"for_s": 0.5}).raise_for_status()
        wait_until(lambda: server.get("mutes") == {"mutes": []}, "the mute to run out")
        hook.status = 200
        job.escalate()
        assert hook.wait_for(1)[0]["alert"]["severity"] == "critical"


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["--kind", "straggler"], "--job and --kind"),
        (["--job", "j", "--kind", "slow"], "there is no kind 'slow'"),
        (["abc", "--for", "soon"], "30m, 2h or 7d"),
        (["abc"], "no alert 'abc'"),
    ],
)
def test_a_mistake_is_named(server, arguments, says):
    assert says in error_of(rankwatch(server, "mute", *arguments))
