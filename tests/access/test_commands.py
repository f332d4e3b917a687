"""Where a token comes from, and who gets to see it."""

import re
import socket
import subprocess

import pytest

from tests.access.driving import RANKWATCH, SCRIPT, TOKEN, ask, environment
from tests.harness.processes import PATIENCE_S
from tests.harness.server import Server
from tests.server.test_command_line import complaint


def test_beyond_loopback_a_token_is_generated_and_printed(tmp_path):
    with Server(tmp_path, "--host", "0.0.0.0") as server:
        printed = dict(re.findall(r"export (\w+)=(\S+)", server.log.read_text()))
        token, name = printed["RANKWATCH_TOKEN"], f"{socket.gethostname()}:{server.port}"
        assert printed["RANKWATCH_URL"] == f"http://{name}"
        assert f"http://{name}/#token={token}" in server.log.read_text()
        assert ask(server, "GET", "/api/v1/runs", {"Host": name})[0] == 401
        alias, bearer = {"Host": "node7-ib"}, {"Authorization": f"Bearer {token}"}
        assert ask(server, "WS", "/api/v1/ingest", alias)[0] == 403
        assert ask(server, "WS", "/api/v1/ingest", alias | bearer)[0] == 101


def test_a_token_file_outlasts_a_restart_and_is_printed_once(tmp_path):
    file = tmp_path / "token"
    with Server(tmp_path, "--token-file", file) as server:
        token = file.read_text().strip()
        assert token in server.log.read_text()
        assert file.stat().st_mode & 0o077 == 0
        server.kill()
        server.log.write_text("")
        server.start()
        assert ask(server, "GET", "/api/v1/runs")[0] == 401
        assert ask(server, "GET", "/api/v1/runs", {"Authorization": f"Bearer {token}"})[0] == 200
        assert token not in server.log.read_text()


@pytest.mark.parametrize(
    ("arguments", "env", "named"),
    [
        (["--token", ""], {}, "--token"),
        ([], {"RANKWATCH_TOKEN": "hunter2 é"}, "RANKWATCH_TOKEN"),
        (["--webhook", "htp://hooks.example/hunter2"], {}, "--webhook"),
        (["--webhook", "https://hooks.example", "https://hooks.example/hunter2"], {}, "repeat"),
        (["--public-url", "ftp://hub"], {}, "--public-url"),
    ],
)
def test_a_mistake_is_named_and_no_secret_is(tmp_path, arguments, env, named):
    said = complaint("serve", "--port", 0, "--db", tmp_path / "x.db", *arguments, **env)
    assert named in said
    assert "hunter2" not in said


@pytest.mark.parametrize("env", [{"RANKWATCH_TOKEN": TOKEN}, {"RANKWATCH_HOST": "0.0.0.0"}])
def test_run_shares_the_token_with_its_server_and_its_job(tmp_path, env):
    here = {"RANKWATCH_PORT": 0, "RANKWATCH_DB": tmp_path / "x.db", "XDG_CACHE_HOME": tmp_path}
    done = subprocess.run(
        [*RANKWATCH, "run", "--", RANKWATCH[0], SCRIPT],
        env=environment(RANK=0, WORLD_SIZE=1, **here, **env),
        capture_output=True,
        text=True,
        timeout=PATIENCE_S,
    )
    assert "CRITICAL rank_gone" in done.stderr
    assert TOKEN not in done.stderr
    assert ("this token" in done.stderr) == ("RANKWATCH_HOST" in env)
