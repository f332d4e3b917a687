"""Schemathesis makes requests from the OpenAPI schema, and none may get a 5xx."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.released.recordings import RELEASES
from tests.support.crowd import Crowd


@pytest.mark.loop
def test_no_request_makes_the_server_fail(own_server, tmp_path, times):
    file = (RELEASES[-1] / "export.json.gz").read_bytes()
    stored = own_server.http.post("/api/v1/runs/import", content=file).json()["id"]
    with Crowd(own_server.url, 8, short=(5, 12)) as live:
        own_server.wait_for_alert(live.name, "rank_exhausted")
        # Without real ids, nearly every request would end at a 404.
        (tmp_path / "schemathesis.toml").write_text(
            f'[dictionaries.runs]\nvalues = ["{stored}", "{live.run}"]\n'
            '[parameters]\n"path.run_id" = { dictionary = "runs", probability = 0.9 }\n'
        )
        command = [Path(sys.executable).with_name("schemathesis"), "run"]
        command += [f"{own_server.url}/openapi.json", "--checks", "not_a_server_error"]
        command += ["--max-examples", times("15", "300"), "--phases", "coverage,fuzzing"]
        command += times(["--seed", "1"], [])
        env = os.environ | {"no_proxy": "127.0.0.1"}
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert " passed" in done.stdout
