"""Whatever is at the other end, training goes on and one line on stderr says so."""

import signal
import socket

import pytest

from tests.e2e.hook.cues import SCRIPTS, cue, noted
from tests.support.job import Job
from tests.support.processes import PATIENCE_S, wait_until
from tests.support.server import Server

COUNTING = SCRIPTS / "counting.py"


def warns_and_trains_on(job):
    wait_until(job.output, "a line on stderr")
    steps = noted(job, "steps")
    wait_until(lambda: noted(job, "steps") > steps + 10, "more steps")


def only_line(job):
    cue(job, "stop")
    assert job.wait() == [0]
    assert (job.folder / "stdout").read_text() == "trained\n"
    (line,) = job.output().splitlines()
    assert line.startswith("[rankwatch] ")
    assert "Training goes on" in line
    return line


def test_the_hook_retries_until_a_server_appears(tmp_path):
    server = Server(tmp_path)
    with Job(COUNTING, 1, server.url, tmp_path) as job:
        warns_and_trains_on(job)
        with server:
            server.wait_for_run(job, state="running")
            assert server.url in only_line(job)
            assert server.wait_for_run(job, state="finished")["step"] == noted(job, "steps")


@pytest.mark.parametrize("url", ["ftp://127.0.0.1", "http://", "127.0.0.1:port", "http://[::1"])
def test_a_bad_url(tmp_path, url):
    with Job(COUNTING, 1, url, tmp_path) as job:
        warns_and_trains_on(job)
        assert f"{url!r} is not a server's URL" in only_line(job)


@pytest.mark.parametrize("url", ["{}/elsewhere", "{}/static"])
def test_a_wrong_path_on_a_real_server(server, tmp_path, url):
    with Job(COUNTING, 1, url.format(server.url), tmp_path) as job:
        warns_and_trains_on(job)
        assert "cannot report" in only_line(job)


@pytest.mark.parametrize("answer", [b"", b"SSH-2.0-OpenSSH_9.2\r\n"])
def test_a_port_that_belongs_to_something_else(tmp_path, answer):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(PATIENCE_S)
        with Job(COUNTING, 1, f"127.0.0.1:{listener.getsockname()[1]}", tmp_path) as job:
            for _ in range(3):
                with listener.accept()[0] as connection:
                    connection.sendall(answer)
            warns_and_trains_on(job)
            assert "cannot report" in only_line(job)


def test_a_server_that_stops_reading(tmp_path):
    with (
        Server(tmp_path) as server,
        Job(COUNTING, 1, server.url, tmp_path) as brief,
        Job(COUNTING, 1, server.url, tmp_path) as lasting,
    ):
        server.wait_for_run(brief, state="running")
        run = server.wait_for_run(lasting, state="running")
        server.process.send_signal(signal.SIGSTOP)
        warns_and_trains_on(brief)
        warns_and_trains_on(lasting)
        assert "it does not answer" in only_line(brief)

        server.process.send_signal(signal.SIGCONT)
        steps = noted(lasting, "steps")
        wait_until(lambda: server.runs(lasting)[0]["step"] > steps, "fresh reports")
        assert "it does not answer" in only_line(lasting)
        assert server.wait_for_run(lasting, state="finished")["id"] == run["id"]
        assert server.alerts(lasting) == []


def test_proxy_variables_are_not_obeyed(server, launch):
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        proxy = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        env = {"http_proxy": proxy, "https_proxy": proxy, "no_proxy": None, "NO_PROXY": None}
        job = launch(COUNTING, 1, env)
        server.wait_for_run(job, state="running")
    assert job.output() == ""
