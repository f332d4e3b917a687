"""``rankwatch demo``, as a viewer runs it."""

import os
import re
import signal
import sys
from pathlib import Path

import httpx
import pytest

from tests.support import processes
from tests.support.processes import wait_until


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_demo_forecasts_then_names_the_hang_and_ctrl_c_leaves_nothing(tmp_path):
    log, temporary = tmp_path / "demo.log", tmp_path / "tmp"
    temporary.mkdir()
    command = [sys.executable, "-m", "rankwatch_server", "demo", "--port", 0]
    demo = processes.start(command, log, env=os.environ | {"TMPDIR": str(temporary)})
    try:
        printed = r"Dashboard: (http://127\.0\.0\.1:\d+)/\?job=(\S+)"
        url, job = wait_until(lambda: re.search(printed, log.read_text()), log.read_text).groups()
        for kind in ("uneven_loaders", "rank_exhausted"):
            wait_until(lambda kind=kind: f" {kind}: " in log.read_text(), log.read_text, 180)

        with httpx.Client(base_url=url, trust_env=False, timeout=30) as http:

            def alerts():
                found = http.get("/api/v1/alerts", params={"job": job}).json()["alerts"]
                return found if found[0]["kind"] == "rank_exhausted" else None

            hang, forecast = wait_until(alerts, "the hang")
            ranks = [http.get(f"/api/v1/runs/{hang['run']}/ranks/{n}").json() for n in range(4)]
        assert (forecast["kind"], forecast["state"]) == ("uneven_loaders", "resolved")
        assert hang["culprits"] == forecast["culprits"] == [2]
        folders = [Path("/proc", str(rank["pid"])) for rank in ranks]
        assert all(folder.exists() for folder in folders)

        os.killpg(demo.pid, signal.SIGINT)
        assert demo.wait(processes.PATIENCE_S) == 0
        assert not any(folder.exists() for folder in folders)
        assert list(temporary.glob("rankwatch*")) == []
        assert "Traceback" not in log.read_text()
    finally:
        processes.kill(demo)
