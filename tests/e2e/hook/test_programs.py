"""Ordinary programs end and print alike with the hook on and off, on three versions of Python."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import environments
from tests.support.forking import ForkedProcess, imports_of
from tests.support.processes import PATIENCE_S

PROGRAMS = sorted((Path(__file__).parent / "programs").glob("*.py"))
OTHERS = [pytest.param(name, marks=pytest.mark.integration) for name in ("python3.9", "python3.13")]


def outcome(program, folder, env):
    python, logs = env.get("PYTHON", sys.executable), [folder / "stdout", folder / "stderr"]
    for log in logs:
        log.write_text("")
    if imports := imports_of(program, {}):
        code = ForkedProcess(python, imports, [program], env, folder, *logs).wait()
    else:
        with logs[0].open("a") as stdout, logs[1].open("a") as stderr:
            options = {"stdout": stdout, "stderr": stderr, "timeout": PATIENCE_S}
            code = subprocess.run([python, program], env=env, cwd=folder, **options).returncode
    return code, logs[0].read_text(), re.sub(r"(?m)^\[rankwatch] .*\n", "", logs[1].read_text())


@pytest.mark.parametrize("python", ["this", *OTHERS])
@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.stem)
def test_the_hook_changes_nothing(program, python, server, tmp_path):
    job = f"{program.stem}-{python}"
    env = os.environ | ({} if python == "this" else environments.variables(python))
    env |= {"RANKWATCH_URL": server.url, "RANKWATCH_JOB": job, "RANK": "0", "WORLD_SIZE": "1"}
    env |= {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "WHOLE_EXIT": "1"}

    plain = outcome(program, tmp_path, env | {"RANKWATCH_DISABLE": "1"})
    assert (plain[0], bool(plain[1])) == (0, True), plain
    assert outcome(program, tmp_path, env) == plain
    run = server.wait_for_run(job)
    assert "failed" not in str(server.get(f"runs/{run['id']}")["gaps"])
