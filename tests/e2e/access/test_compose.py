"""What Compose makes of docker-compose.yml, and its commands, run with no container."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.environments import variables

pytestmark = pytest.mark.integration

FILE = Path(__file__).parents[3] / "docker-compose.yml"


@pytest.fixture
def services(tmp_path):
    def resolve(*flags, **env):
        # In an empty folder, so that the developer's own .env has no say.
        command = ["docker-compose", "-f", FILE, "--project-directory", tmp_path, *flags]
        env["PATH"] = variables("compose")["PATH"]
        output = subprocess.check_output([*command, "config", "--format", "json"], env=env)
        return json.loads(output)["services"]

    return resolve


def test_by_default_there_is_only_the_server_on_loopback_and_on_a_volume(services):
    (server,) = services().values()
    assert [port["host_ip"] for port in server["ports"]] == ["127.0.0.1"]
    assert [(each["type"], each["target"]) for each in server["volumes"]] == [("volume", "/data")]
    assert server["environment"]["RANKWATCH_DB"] == ""


def test_the_profiles_add_the_demo_and_postgresql(services):
    assert set(services("--profile", "demo")) == {"server", "demo"}
    found = services("--profile", "postgresql", RANKWATCH_POSTGRES_PASSWORD="a@b")
    server, postgres = found["server"]["environment"], found["postgres"]["environment"]
    assert server["RANKWATCH_DB"] == "postgresql://rankwatch@postgres/rankwatch"
    assert server["PGPASSWORD"] == postgres["POSTGRES_PASSWORD"] == "a@b"
    assert "ports" not in found["postgres"]


def test_the_cluster_is_the_servers_that_nginx_names_on_one_database(services):
    found = services("--profile", "cluster", RANKWATCH_POSTGRES_PASSWORD="a@b")
    (mounted,) = found["nginx"]["volumes"]
    assert mounted["source"].endswith("deploy/nginx.conf")
    named = re.findall(r"server (\S+):8642", (FILE.parent / "deploy" / "nginx.conf").read_text())
    assert set(found) == {*named, "nginx", "postgres"}
    for name in named:
        assert found[name]["environment"]["RANKWATCH_DB"].startswith("postgresql:")
        assert found[name]["volumes"] == found["server"]["volumes"]
    assert {name for name in found if found[name].get("ports")} == {"server", "nginx"}


def test_the_health_check_needs_no_token(services, guarded):
    code = services()["server"]["healthcheck"]["test"][-1].replace("8642", str(guarded.port))
    subprocess.run([sys.executable, "-c", code], check=True)
