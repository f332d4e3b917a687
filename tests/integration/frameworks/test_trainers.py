"""Real two-rank jobs in each training library, which add nothing but ``rankwatch.watch()``."""

from pathlib import Path

import pytest

from tests.support import environments
from tests.support.cases import read_case, run_case

pytestmark = pytest.mark.integration

FOLDER = Path(__file__).parent / "trainers"
JOBS = sorted(script for script in FOLDER.glob("*.py") if "\nCASE = " in script.read_text())
NO_LAUNCHER = dict.fromkeys(["RANK", "LOCAL_RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"])


@pytest.mark.parametrize("script", JOBS, ids=lambda script: script.stem)
def test_the_verdict_is_right(script, server, tmp_path):
    env = environments.variables("trainers") | {"HF_HUB_OFFLINE": "1"}
    if read_case(script)["ranks"] == 1:  # the job starts its other ranks itself
        env |= NO_LAUNCHER
    outcome = run_case(script, server, tmp_path, env)
    assert outcome.problems == [], outcome.output
