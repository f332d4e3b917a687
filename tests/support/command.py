"""The real ``rankwatch`` command, forked with its imports done."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support import processes
from tests.support.forking import SERVER, ForkedProcess

#: For a command whose own process is measured, limited or typed to.
FRESH = [sys.executable, "-m", "rankwatch_server"]
MAIN = Path(__file__).parents[2] / "server" / "rankwatch_server" / "__main__.py"


def start(arguments, stdout, stderr=None, env=None, cwd=None):
    """``env`` is the whole environment. Without ``stderr``, both streams go to one file."""
    env, cwd = dict(os.environ if env is None else env), cwd or Path.cwd()
    if sys.platform != "linux":
        return processes.start([*FRESH, *arguments], stdout, stderr, env=env, cwd=cwd)
    return ForkedProcess(sys.executable, SERVER, [MAIN, *arguments], env, cwd, stdout, stderr)


def run(*arguments, env=None, cwd=None):
    with tempfile.TemporaryDirectory() as folder:
        logs = Path(folder, "stdout"), Path(folder, "stderr")
        process = start(arguments, *logs, env, cwd)
        try:
            code = process.wait(processes.PATIENCE_S)
        finally:
            processes.kill(process)
        return subprocess.CompletedProcess(arguments, code, *(log.read_text() for log in logs))
