"""How a rank ended, which the hook reports and never changes."""

import signal

import pytest

from tests.e2e.hook.cues import SCRIPTS, line_of, pick, seen


@pytest.mark.parametrize(
    ("ending", "code", "state", "line"),
    [
        ("return", 0, "finished", None),
        ("caught exit", 0, "finished", None),
        ("exit", 3, "failed", "sys.exit(3)"),
        ("exit of a thread", 0, "finished", None),
        ("raised exit", 6, "failed", "raise SystemExit(6)"),
        ("quit", 8, "failed", "exit(8)"),
        ("hard exit", 4, "failed", "os._exit(4)"),
        ("raise", 1, "failed", "raise ValueError"),
    ],
)
def test_the_exit_code_and_its_line(server, launch, ending, code, state, line):
    job = launch(SCRIPTS / "endings.py", 1, {"ENDING": ending})
    assert job.wait() == [code]

    rank = seen(server, job, exit_code=code)
    server.wait_for_run(job, state=state)
    assert (rank["location"] or {}).get("line") == (line and line_of("endings.py", line))
    innermost = [stack["frames"][-1] for stack in rank["stacks"]]
    assert [frame["line"] for frame in innermost] == ([rank["location"]["line"]] if line else [])
    if ending == "raise":
        assert pick(rank["error"], "type", "message") == ("ValueError", "loss is nan")
        assert job.output().endswith("ValueError: loss is nan\n")
    else:
        assert (rank["error"], job.output()) == (None, "")


def test_an_exit_code_that_python_keeps_to_itself_is_not_made_up(server, launch):
    job = launch(SCRIPTS / "endings.py", 1, {"ENDING": "raised exit in a function"})
    assert job.wait() == [7]
    assert seen(server, job, state="finished")["exit_code"] is None


def test_an_interrupt_blames_nobody(server, launch):
    job = launch(SCRIPTS / "endings.py", 1, {"ENDING": "interrupt"})
    assert job.wait() == [-signal.SIGINT]
    server.wait_for_run(job, state="stopped")
    assert server.alerts(job) == []


def test_sigterm_still_kills(server, launch):
    job = launch(SCRIPTS / "counting.py", 1)
    server.wait_for_run(job, state="running")
    job.processes[0].terminate()
    assert job.wait() == [-signal.SIGTERM]
    server.wait_for_run(job, state="stopped")
