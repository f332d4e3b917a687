"""Ordinary programs end and print alike with the hook on and off, on three versions of Python."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import environments
from tests.support.processes import PATIENCE_S

PROGRAMS = sorted((Path(__file__).parent / "programs").glob("*.py"))
OTHERS = [pytest.param(name, marks=pytest.mark.integration) for name in ("python3.9", "python3.13")]


def outcome(program, folder, env):
    command = [env.get("PYTHON", sys.executable), program]
    done = subprocess.run(
        command, env=env, cwd=folder, capture_output=True, text=True, timeout=PATIENCE_S
    )
    return done.returncode, done.stdout, re.sub(r"(?m)^\[rankwatch] .*\n", "", done.stderr)


@pytest.mark.parametrize("python", ["this", *OTHERS])
@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.stem)
def test_the_hook_changes_nothing(program, python, server, tmp_path):
    job = f"{program.stem}-{python}"
    env = os.environ | ({} if python == "this" else environments.variables(python))
    env |= {"RANKWATCH_URL": server.url, "RANKWATCH_JOB": job, "RANK": "0", "WORLD_SIZE": "1"}
    env |= {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}

    plain = outcome(program, tmp_path, env | {"RANKWATCH_DISABLE": "1"})
    assert (plain[0], bool(plain[1])) == (0, True), plain
    assert outcome(program, tmp_path, env) == plain
    run = server.wait_for_run(job)
    assert "failed" not in str(server.get(f"runs/{run['id']}")["gaps"])
