"""``rankwatch status`` and ``rankwatch alerts``"""

import json
import signal

from tests.e2e.server.commands import error_of, rankwatch
from tests.support import processes
from tests.support.command import FRESH


def test_tables_json_and_exit_codes(server, rank, job):
    live = rank(launch="a:1").join(steps=7)
    server.wait_for_run(job, state="running")
    calm = rankwatch(server, "alerts", "--job", job)
    assert (calm.returncode, calm.stdout) == (0, "No alerts.\n")

    rank(launch="b:1").join().fail("[red]nan\x1b[2J")
    alert = server.wait_for_alert(job, "rank_gone")
    server.wait_for_run(job, state="failed")
    status, alerts = (rankwatch(server, what, "--job", job) for what in ("status", "alerts"))
    assert (status.returncode, alerts.returncode) == (0, 1)
    assert [line.split()[:3] for line in status.stdout.splitlines()[1:]] == [
        ["running", job, live.run],
        ["failed", job, alert["run"]],
    ]
    assert "Rank 0 raised ValueError: [red]nan?[2J." in alerts.stdout.splitlines()[1]
    assert "where: /home/me/train.py:44" in alerts.stdout

    (shown,) = json.loads(rankwatch(server, "alerts", "--job", job, "--json").stdout)["alerts"]
    assert (shown["id"], shown["culprits"]) == (alert["id"], [0])
    assert len(json.loads(rankwatch(server, "status", "--job", job, "--json").stdout)["runs"]) == 2


def test_following_prints_each_alert_once_and_outlasts_a_restart(own_server, rank, job, tmp_path):
    log = tmp_path / "followed"

    def printed():
        lines = log.read_text().splitlines(keepends=True)
        return [json.loads(x)["run"] for x in lines if x.startswith("{") and x.endswith("\n")]

    (first := rank(launch="a:1").join()).fail()
    command = [*FRESH, "alerts", "--follow", "--json", "--url", own_server.url]
    following = processes.start(command, log)
    try:
        processes.wait_until(printed, log.read_text)
        own_server.stop()
        processes.wait_until(lambda: "cannot reach" in log.read_text(), log.read_text)
        own_server.start()
        (second := rank(launch="b:1").join()).fail()
        processes.wait_until(lambda: printed()[1:], log.read_text)
        following.send_signal(signal.SIGINT)
        assert following.wait(processes.PATIENCE_S) == 1
        assert printed() == [first.run, second.run]
    finally:
        processes.kill(following)


def test_no_server_is_an_error():
    url = f"127.0.0.1:{processes.free_port()}"
    assert f"cannot reach http://{url}" in error_of(rankwatch(url, "alerts"))
    assert "is not a server's URL" in error_of(rankwatch("ftp://127.0.0.1", "status"))
