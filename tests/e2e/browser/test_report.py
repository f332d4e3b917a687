"""A run after its server has gone: ``rankwatch show`` and the page of ``rankwatch report``."""

import gzip
import hashlib
import json
import re
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.e2e.browser.pages import chart_points, panel
from tests.e2e.server.commands import error_of, rankwatch
from tests.support.command import FRESH
from tests.support.job import JOBS, Job
from tests.support.server import Server

NAME = "</script><img src=x> \x1b[31mü"
RELEASED = Path(__file__).parents[2] / "released" / "v0.1.0" / "rankwatch.db.gz"


@pytest.fixture(scope="module")
def hung(tmp_path_factory):
    """The database, and what ``show --follow`` printed while the job ran."""
    folder = tmp_path_factory.mktemp("hung")
    with Server(folder) as server:
        with Job(
            JOBS / "stream_runs_dry.py", 3, server.url, folder, {"RANKWATCH_JOB": NAME}
        ) as job:
            server.wait_for_run(job)
            command = [*FRESH, "show", "--follow", "--url", server.url]
            following = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
            printed = ""
            while "CRITICAL" not in printed and following.poll() is None:
                printed += following.stdout.readline()
        printed += following.communicate(timeout=60)[0]
        server.stop()
    return server.db, printed


def test_show_follows_a_run_to_its_end(hung):
    states = re.findall(r"ü  (\w+)  ", hung[1])
    assert states[-2:] == ["blocked", "failed"]
    assert "\x1b" not in hung[1]


def test_show_reads_the_database(hung):
    text = rankwatch("", "show", NAME, "--db", hung[0]).stdout
    assert re.search(r"CRITICAL rank_exhausted: Rank \d ran out of data", text)
    assert re.findall(r"^(Ranks|Loaders|Stacks)$", text, re.M) == ["Ranks", "Loaders", "Stacks"]
    assert "(culprit)" in text
    assert re.search(r"Waits at the alert\n(.+\n)+ 0-1 +all_reduce #\d+ on world +2 ", text), text
    assert "there is no run 'other'" in error_of(rankwatch("", "show", "other", "--db", hung[0]))
    assert "No such file" in error_of(rankwatch("", "show", "--db", hung[0].with_name("absent")))


def test_an_older_database_is_read_and_left_as_it_is(tmp_path):
    (db := tmp_path / "old.db").write_bytes(gzip.decompress(RELEASED.read_bytes()))
    before = hashlib.sha256(db.read_bytes()).digest()
    assert json.loads(rankwatch("", "show", "--db", db, "--json").stdout)["ranks"]
    assert hashlib.sha256(db.read_bytes()).digest() == before


def test_the_report_opens_from_disk(hung, browser, tmp_path):
    path = Path(rankwatch("", "report", "--db", hung[0], "-o", tmp_path).stdout.strip())
    assert path.parent == tmp_path
    page, problems = browser.new_page(), []
    page.on("pageerror", problems.append)
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("request", lambda x: x.url.startswith("http") and problems.append(x.url))
    page.goto(path.as_uri())

    expect(panel(page, "Verdict")).to_contain_text("ran out of data")
    expect(page.get_by_role("heading", level=1)).to_contain_text("</script><img src=x>")
    expect(page.locator("#progress .scatterlayer .trace").first).to_be_attached()
    assert chart_points(page)
    page.get_by_role("link", name="Open rank 0").first.click()
    expect(page.get_by_role("dialog")).to_contain_text("Host and versions")
    expect(page.locator(".failure:not(:empty)")).to_have_count(0)
    page.close()
    assert problems == []
