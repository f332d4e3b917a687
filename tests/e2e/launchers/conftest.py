import contextlib

import pytest

from tests.e2e.launchers.commands import Command


@pytest.fixture
def run(server, tmp_path):
    """Starts ``rankwatch run`` with these arguments. A variable set to None is left out."""
    with contextlib.ExitStack() as commands:

        def start(*arguments, before=(), **env):
            env = {"RANKWATCH_URL": server.url} | env
            return commands.enter_context(Command(arguments, tmp_path, env, before))

        yield start
