"""A job under a real memory limit, where this machine lets one be set."""

import contextlib
import uuid
from pathlib import Path

import pytest

from tests.support.processes import wait_until

SCRIPTS = Path(__file__).with_name("scripts")
LIMIT_MIB = 450


@pytest.fixture
def cgroup():
    """A new one inside this process's own."""
    rows = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    paths = {name: path for _, name, path in rows}
    is_v1 = "memory" in paths
    own = f"/sys/fs/cgroup/memory{paths['memory']}" if is_v1 else f"/sys/fs/cgroup{paths['']}"
    folder = Path(own, f"rankwatch-test-{uuid.uuid4().hex[:8]}")
    limit, swap = ("limit_in_bytes", "swappiness") if is_v1 else ("max", "swap.max")
    try:
        folder.mkdir()
        (folder / f"memory.{limit}").write_text(str(LIMIT_MIB << 20))
    except OSError as error:
        _remove(folder)
        pytest.skip(f"no memory limit can be set here: {error}")
    with contextlib.suppress(OSError):
        (folder / f"memory.{swap}").write_text("0")
    yield folder
    wait_until(lambda: _remove(folder), "the cgroup to be empty")


def _remove(folder):
    with contextlib.suppress(OSError):
        folder.rmdir()
    return not folder.exists()


def test_a_leak_is_forecast_and_its_kill_is_proven(cgroup, server, launch):
    job = launch(SCRIPTS / "leaks.py", 2, {"CGROUP": str(cgroup)})
    (low,) = wait_until(lambda: server.alerts(job), job.output, 150)
    assert (low["kind"], low["culprits"]) == ("memory_low", [1])
    assert low["summary"].startswith("Rank 1's loader workers grow by")
    assert "the 450 MB limit comes in" in low["summary"]

    run = f"runs/{low['run']}"
    usage = server.get(f"{run}/ranks/1")["memory"]
    assert (usage["limit"], usage["is_cgroup"]) == (LIMIT_MIB, True)
    workers = {x["rank"]: x["values"]["workers"] for x in server.get(f"{run}/memory")["lines"]}
    assert workers[1][-1] - workers[1][0] > 50 > workers[0][-1] - workers[0][0]

    (death,) = wait_until(lambda: server.alerts(job, kind="rank_gone"), job.output, 150)
    assert death["culprits"] == [1]
    assert "killed for lack of memory" in death["summary"]

    exported = server.http.get(f"/api/v1/{run}/export").content
    job.kill()
    kept = server.get(f"{run}/memory")["lines"]
    wait_until(lambda: server.http.delete(f"/api/v1/{run}").is_success, "the run to end")
    copy = server.http.post("/api/v1/runs/import", content=exported).raise_for_status().json()
    imported = server.get(f"runs/{copy['id']}/memory")["lines"]
    assert imported[1]["values"]["workers"][:3] == kept[1]["values"]["workers"][:3]


def test_a_rank_that_the_kernel_kills_for_memory(cgroup, server, launch):
    job = launch(SCRIPTS / "hoards.py", 2, {"CGROUP": str(cgroup)})
    death = server.wait_for_alert(job, "rank_gone")
    assert (death["culprits"], death["cause"]) == ([1], "out_of_memory")
    assert "probably" not in death["summary"]
