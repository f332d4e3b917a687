"""A server with more to do than it can: simulated ranks, each on a socket of its own."""

import gzip
import json
import resource
import signal

import pytest
from websockets.exceptions import InvalidStatus

from tests.e2e.server.wire import open_socket, wait_for_run
from tests.support import processes
from tests.support.command import FRESH
from tests.support.generator import Generator
from tests.support.processes import wait_until
from tests.support.script import Script
from tests.support.server import Server

IMPATIENT = ("--stall-s", 1, "--blocked-s", 0.5)


def launch(server, generator, script):
    job = generator.launch(script)
    wait_until(lambda: job.run, "a run")
    wait_for_run(server, job.run, ranks_seen=script.world_size, state="running")
    return job


@pytest.mark.parametrize("own_server", [("--max-reports-per-s", 150, *IMPATIENT)], indirect=True)
def test_many_ranks_report_less_often_and_their_equal_stacks_are_kept_once(own_server):
    with Generator(own_server.url) as generator:
        job = launch(own_server, generator, Script(256, groups=True, bulky=True))
        wait_until(lambda: job.interval_s == 2, "a longer interval")
        job.script.begin("rank_stalled", 77)
        assert own_server.wait_for_alert(job, "rank_stalled")["culprits"] == [77]
        wait_until(
            lambda: len(own_server.alerts(job)[0]["waiting"]) == 255, "every rank's evidence"
        )
        assert len(own_server.alerts(job)) == 1
        exported = own_server.http.get(f"/api/v1/runs/{job.run}/export").content
    run = json.loads(gzip.decompress(exported))["run"]
    assert len(run["ranks"]) == 256
    assert len(run["stacks"]) == 2
    assert len(run["groups"]) == 1 + 256 // 8 + 8

    own_server.stop()
    own_server.start()
    stacks = own_server.get(f"runs/{job.run}/stacks")["stacks"]
    assert {stack["ranks"] for stack in stacks} == {"77", "0-76,78-255"}


@pytest.mark.parametrize("own_server", [IMPATIENT], indirect=True)
def test_a_server_that_was_frozen_blames_nobody(own_server):
    with Generator(own_server.url) as generator:
        job = launch(own_server, generator, Script(64))
        own_server.process.send_signal(signal.SIGSTOP)
        unheard = job.reports_sent + 5 * 64
        wait_until(lambda: job.reports_sent > unheard, "five reports of each rank to pile up")
        own_server.process.send_signal(signal.SIGCONT)

        def has_caught_up():
            run = own_server.get(f"runs/{job.run}")
            assert list(run["picture"]["states"]) == ["running"]
            return run["step"] > 0 and job.reports_sent > unheard + 4 * 64

        wait_until(has_caught_up, "four more")
        assert own_server.alerts(job) == []


def test_the_open_file_limit_is_raised_and_named_when_it_is_too_low(tmp_path, monkeypatch):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (50, 150))

    monkeypatch.setattr(processes, "prepare_child", limit_files)
    with Server(tmp_path, command=FRESH) as server, Generator(server.url) as generator:
        assert "limit of 150 leaves room for 75 ranks" in server.log.read_text()
        job = launch(server, generator, Script(75))
        with pytest.raises(InvalidStatus) as refused, open_socket(server, "ingest?job=late"):
            pass
        assert b"ulimit -Hn" in refused.value.response.body
        assert "turning ranks away" in server.get("/healthz")["problem"]
        assert server.alerts(job) == []
