"""The ``rankwatch`` command, aimed at a test's server."""

import os

from tests.support import command


def rankwatch(server, *arguments, **options):
    env = os.environ | {"RANKWATCH_URL": getattr(server, "url", server)}
    return command.run(*arguments, env=env, **options)


def error_of(done):
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1), done
    return done.stderr
