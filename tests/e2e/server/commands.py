"""The ``rankwatch`` command, aimed at a test's server."""

import os
import subprocess
import sys

RANKWATCH = [sys.executable, "-m", "rankwatch_server"]


def rankwatch(server, *arguments, **options):
    env = os.environ | {"RANKWATCH_URL": getattr(server, "url", server)}
    command = [*RANKWATCH, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=env, **options)


def error_of(done):
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1), done
    return done.stderr
