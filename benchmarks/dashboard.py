"""How fast is the dashboard? Opens it in Chromium, on a real server with simulated ranks.

python -m benchmarks.dashboard [--ranks N] [--watch-s SECONDS] [--opens N]
"""

import argparse
import os
import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.e2e.browser.history import backdate
from tests.support import chromium
from tests.support.crowd import Crowd
from tests.support.processes import wait_until
from tests.support.server import Server

WEEK_S = 7 * 24 * 3600
STEPS_PER_S = 4
MEMORY_SAMPLES = 6
CLOCKS = {"TaskDuration": "by the wall clock", "ThreadTime": "of CPU"}

#: Notes when each part has first been painted, and when the page's thread was held up.
STOPWATCH = """
window.paintedMs = {};
window.longTasks = [];
const parts = {verdict: ".verdict h2", charts: "#progress .scatterlayer path"};
const appearing = new MutationObserver(() => {
  for (const [name, selector] of Object.entries(parts)) {
    if (!document.querySelector(selector)) continue;
    delete parts[name];
    requestAnimationFrame(() => setTimeout(() => { paintedMs[name] = performance.now(); }));
  }
  if (Object.keys(parts).length === 0) appearing.disconnect();
});
appearing.observe(document, {childList: true, subtree: true});
new PerformanceObserver((list) => longTasks.push(...list.getEntries().map((e) => e.duration)))
  .observe({type: "longtask"});
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--ranks", type=int, default=4096)
    parser.add_argument("--watch-s", type=float, default=180, help="how long to keep a tab open")
    parser.add_argument("--opens", type=int, default=5, help="openings to time for each age")
    options = parser.parse_args()
    if not chromium.path():
        parser.error(chromium.MISSING)

    steps = WEEK_S * STEPS_PER_S
    job = {"step_s": 1 / STEPS_PER_S, "first_step": steps, "length": 2 * steps}
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(Path(folder)) as server,
        Crowd(server.url, options.ranks, **job) as crowd,
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(executable_path=chromium.path())
        url = f"{server.url}/?run={crowd.run}"
        print(f"{options.ranks:,} ranks, Chromium {browser.version}, {os.cpu_count()} cores")
        wait_for_everyone(server, crowd)
        watch(browser, url, crowd, options.watch_s)
        time_openings("A new run", browser, url, options.opens)
        backdate(server, crowd, WEEK_S, STEPS_PER_S)
        wait_for_everyone(server, crowd)
        time_openings("A week-long run", browser, url, options.opens)


def load():
    """Other work on the machine shows here, and in every time that is measured."""
    return f"load average {os.getloadavg()[0]:.1f}"


def wait_for_everyone(server, crowd):
    """Until the crowd has reported a few times, so that joining is not what is measured."""
    enough = crowd.reports_sent + 5 * crowd.world_size
    wait_until(
        lambda: (
            crowd.reports_sent > enough
            and server.get(f"runs/{crowd.run}")["ranks_seen"] == crowd.world_size
        ),
        "every rank to report",
    )


def open_page(browser, url):
    """In a context of its own, so with nothing cached."""
    page = browser.new_page(viewport={"width": 1440, "height": 900})
    page.add_init_script(STOPWATCH)
    page.goto(url, wait_until="commit")
    wait_until(lambda: page.evaluate("window.paintedMs?.charts"), "the chart")
    return page


def time_openings(title, browser, url, times):
    painted = []
    for _ in range(times):
        page = open_page(browser, url)
        painted.append(page.evaluate("paintedMs"))
        page.close()
    print(f"{title}, opened {times} times with an empty cache ({load()}):")
    for part in ("verdict", "charts"):
        each = [ms[part] for ms in painted]
        print(f"  {part} visible: median {statistics.median(each):,.0f} ms, max {max(each):,.0f}")


def watch(browser, url, crowd, seconds):
    """One tab stays open; halfway through, a rank stalls and every panel changes."""
    page = open_page(browser, url)
    page.locator("#lateness .hm").wait_for()
    session, seen = page.context.new_cdp_session(page), Counter()

    def count_frame(event):
        seen.update(updates=1, feed=len(event["response"]["payloadData"].encode()))

    def metrics():
        return {m["name"]: m["value"] for m in session.send("Performance.getMetrics")["metrics"]}

    session.on("Network.webSocketFrameReceived", count_frame)
    session.on("Network.loadingFinished", lambda e: seen.update(rest=e["encodedDataLength"]))
    session.send("Network.enable", {"maxTotalBufferSize": 0, "maxResourceBufferSize": 0})
    session.send("Performance.enable")
    began, spent_s, long_tasks, memory = time.monotonic(), Counter(), [], []
    for sample in range(MEMORY_SAMPLES):
        if sample == MEMORY_SAMPLES // 2:
            crowd.stall(crowd.world_size * 5 // 7)
        # The forced collections between the stretches are not the page's work.
        page.evaluate("longTasks.length = 0")
        before = metrics()
        page.wait_for_timeout(1000 * seconds / MEMORY_SAMPLES)
        after = metrics()
        spent_s.update({name: after[name] - before[name] for name in CLOCKS})
        long_tasks += page.evaluate("longTasks")
        session.send("HeapProfiler.collectGarbage")
        memory.append(metrics())
    elapsed_s = time.monotonic() - began
    verdict = page.locator(".verdict h2").inner_text()
    page.close()

    print(f"One tab for {elapsed_s:.0f} s and {seen['updates']} updates ({load()}):")
    print(f"  last verdict: {verdict}")
    for name, clock in CLOCKS.items():
        each_ms = 1000 * spent_s[name] / seen["updates"]
        print(f"  all of the page's work, per update: {each_ms:.0f} ms {clock}")
    print(f"  longest task: {f'{max(long_tasks):.0f}' if long_tasks else 'under 50'} ms")
    print(f"  tasks over 200 ms: {sum(ms > 200 for ms in long_tasks)}")
    print(f"  feed: {seen['feed'] / elapsed_s / 1000:.1f} KB/s")
    print(f"  feed and requests: {(seen['feed'] + seen['rest']) / elapsed_s / 1000:.1f} KB/s")
    print("  heap in MB:", *(f"{each['JSHeapUsedSize'] / 1e6:.1f}" for each in memory))
    print("  DOM nodes:", *(f"{each['Nodes']:.0f}" for each in memory))
    print("  listeners:", *(f"{each['JSEventListeners']:.0f}" for each in memory))


if __name__ == "__main__":
    main()
