"""What a run's page says is true of the moment and the stretch that it shows."""

import re
from datetime import datetime, timedelta
from urllib.parse import urlencode

from playwright.sync_api import expect

from rankwatch.protocol import Usage
from tests.e2e.browser.pages import assert_accessible, labels, panel
from tests.e2e.browser.past import imported, simulated
from tests.support.processes import wait_until
from tests.support.simulation.scripts import train


def zoomed(run, since_s, until_s):
    began = datetime.fromisoformat(run["started_at"])
    since, until = ((began + timedelta(seconds=each)).isoformat() for each in (since_s, until_s))
    return "?" + urlencode({"run": run["id"], "since": since, "until": until})


def markdown_of(page):
    page.get_by_role("button", name="Copy as Markdown").click()
    expect(page.get_by_text("Copied as Markdown")).to_be_visible()
    return page.evaluate("navigator.clipboard.readText()")


def test_a_resumed_job_just_after_its_validation(server, visit):
    def script(rank):
        rank.step_offset = 1000
        for index in rank.loader(500):
            yield rank.compute(0.2)
            yield rank.collective()
            rank.step()
            for _ in rank.loader(200, line=11, role="evaluation") if index == 49 else ():
                yield rank.spend("evaluation", 0.025)

    run = imported(server, simulated(script, step_s=0.2).until(19).kill(0, 1, 2).until(25))
    page = visit(server.url, f"?run={run['id']}")
    figures = page.locator(".figures")
    expect(figures).to_contain_text(re.compile(r"Step1,0(\d\d) \1 since launch"))
    expect(figures).to_contain_text(re.compile(r"(4\.[89]\d?|5|5\.[01]\d?) steps/s"))
    expect(panel(page, "Loaders").locator(".role")).to_have_text(["training", "evaluation"])
    expect(labels(page, "ranks 0-2")).to_contain_text(re.compile(r"0-2[67]\d$"))
    expect(panel(page, "Where the time went")).to_contain_text(re.compile(r"evaluation 2\d%"))
    expect(panel(page, "Alert history")).to_have_attribute("data-folded", "")
    expect(page.locator("#progress .chart")).to_be_in_viewport(ratio=1)


def test_a_hang_is_not_shown_before_it_came_and_never_resolved(server, visit):
    def script(rank):
        yield from train(rank, 250 if rank.number == 1 else 400, sized=False)
        yield rank.barrier()

    run = imported(server, simulated(script).until(30).kill(0, 1, 2).until(340))
    page = visit(server.url, f"?run={run['id']}&pick=0,2")
    expect(labels(page, "250 · out of data")).to_be_visible()
    colors = {
        labels(page, f"rank {n}").locator("text").first.get_attribute("style") for n in (0, 2)
    }
    assert len(colors) == 2
    markdown = markdown_of(page)
    assert ("Run failed" in markdown, "Resolved" in markdown) == (True, False)
    expect(panel(page, "Alert history")).to_contain_text("until the run ended")

    page.goto(f"{server.url}/{zoomed(run, 1, 7)}")
    expect(labels(page, "rank 1").first).to_be_visible()
    expect(labels(page, "out of data")).to_have_count(0)
    expect(panel(page, "Lateness")).to_contain_text("No rank stands out")
    for _ in range(12):
        page.get_by_role("button", name="Later").click()
    expect(labels(page, "out of data")).to_be_visible()
    until = page.evaluate("new URLSearchParams(location.search).get('until')")
    assert datetime.fromisoformat(until) == datetime.fromisoformat(run["ended_at"])

    panel(page, "Alert history").get_by_role("link").click()
    expect(page.locator(".figures")).to_contain_text(re.compile(r"Run time by then[12]\ds"))
    expect(panel(page, "Stacks")).to_contain_text(re.compile(r"\ds old"))


def test_lateness_names_the_rank_of_the_verdict_or_of_the_zoom(server, visit):
    def script(rank):
        for index in rank.loader(5000):
            if (rank.number, index) == (2, 900):
                yield rank.idle()
            yield rank.compute(0.15 if rank.number == 1 and index < 300 else 0.05)
            yield rank.collective()
            rank.step()

    run = imported(server, simulated(script).until(90))
    page = visit(server.url, f"?run={run['id']}")
    sentence = panel(page, "Lateness").locator(".finding")
    expect(sentence).to_contain_text("waited for rank 2 since")
    expect(page.locator(".heading")).to_contain_text("Exported copy")
    expect(page.locator("main")).not_to_contain_text(re.compile("Ended|Failed|run ended"))
    assert "Exported while firing" in markdown_of(page)

    page.goto(f"{server.url}/{zoomed(run, 5, 60)}")
    expect(sentence).to_contain_text(re.compile(r"waited for rank 1 for [567]\d% of the time from"))


def test_a_mismatch_of_roots_is_drawn_as_its_sides(server, visit):
    def script(rank):
        yield from train(rank, 40)
        rank.job.network_is_down = True
        yield rank.collective("broadcast", root=rank.number // 2)

    run = imported(server, simulated(script).until(10))
    graph = panel(visit(server.url, f"?run={run['id']}"), "Who waits for whom").get_by_role("group")
    expect(graph).to_have_accessible_name(
        "rank 2 called broadcast, root 1; ranks 0-1 called broadcast, root 0"
    )
    expect(graph).not_to_contain_text("transport")


def test_memory_shows_the_growing_rank_the_limit_and_the_forecast(server, visit):
    def script(rank):
        for index in rank.loader(10**6):
            own = 500 + index * (rank.number == 1)
            rank.usage = Usage(own, 100, 2000 + index, 6000, True, 10, 64)
            yield rank.compute(0.05)
            yield rank.collective()
            rank.step()

    run = imported(server, simulated(script).until(80))
    page = visit(server.url, f"?run={run['id']}")
    memory = panel(page, "Memory")
    expect(memory.locator(".annotation")).to_have_text(
        ["limit: 5.9 GB", re.compile(r"in use: 3\.\d GB"), re.compile(r"rank 1: [12]\.\d GB")]
    )
    panel(page, "Alert history").get_by_role("link").click()
    expect(memory).to_contain_text("At this rate the limit comes at")
    ahead = "chart => chart.data.some(trace => trace.line.dash === 'dot')"
    wait_until(lambda: memory.locator(".chart").evaluate(ahead), "the forecast's line")
    assert_accessible(page)


def test_a_jobs_runs_stand_side_by_side(server, visit):
    def crashing(rank):
        yield from train(rank, 400, at={(1, 200): lambda own: own.fail()})

    def starved(rank):
        yield from train(
            rank, 100, at={(rank.number, n): lambda r: r.load(0.15) for n in range(100)}
        )

    job = imported(server, simulated(crashing, peers_raise=True).until(20))["job"]
    imported(server, simulated(starved, name=job, ago_s=600).until(30))
    page = visit(server.url, f"?job={job}")
    expect(panel(page, "Runs of this job").locator("tbody tr")).to_have_text(
        [re.compile(r"2\d%Finished"), re.compile(r"\d\d%FailedRank 1 raised ValueError")]
    )
    expect(panel(page, "Where the time went")).to_contain_text("of each step waits for data")
