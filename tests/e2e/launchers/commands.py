"""A real ``rankwatch run``, which touches neither the usual port nor the usual database."""

import contextlib
import os
import re
import sys
import uuid
from pathlib import Path

import psutil

from tests.support import command, processes
from tests.support.processes import RECEIPT

SCRIPTS = Path(__file__).with_name("scripts")
PYTHON = sys.executable
LOOP = SCRIPTS / "loop.py"
TORCHRUN = Path(PYTHON).with_name("torchrun")


class Command:
    def __init__(self, arguments, folder, env, before=()):
        """With words ``before`` it, it starts afresh and can be typed to."""
        self.folder = folder / uuid.uuid4().hex[:8]
        self.folder.mkdir()
        env = {
            **os.environ,
            "RANKWATCH_JOB": self.folder.name,
            "RANKWATCH_PORT": processes.free_port(),
            "RANKWATCH_DB": folder / "rankwatch.db",
            "XDG_CACHE_HOME": folder,
            "GLOO_SOCKET_IFNAME": "lo",
            "OMP_NUM_THREADS": 1,
            **env,
        }
        self.name = env["RANKWATCH_JOB"]
        self._log = self.folder / "output"
        env = {name: str(value) for name, value in env.items() if value is not None}
        arguments, options = ["run", *arguments], {"env": env, "cwd": self.folder}
        if before:
            words = [*before, *command.FRESH, *arguments]
            self.process = processes.start(words, self._log, **options)
        else:
            self.process = command.start(arguments, self._log, **options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            for child in psutil.Process(self.process.pid).children(recursive=True):
                with contextlib.suppress(psutil.Error):
                    child.kill()
        processes.kill(self.process)

    def output(self):
        return self._log.read_text()

    def said(self):
        """Without the receipt of a job that has finished."""
        return re.findall(r"^\[rankwatch\] (.*)", RECEIPT.sub("", self.output()), re.MULTILINE)

    def wait(self):
        processes.wait_until(lambda: self.process.poll() is not None, self.output)
        return self.process.poll()

    def wait_for(self, pattern, count=1):
        def found():
            matches = re.findall(pattern, self.output())
            return len(matches) >= count and matches

        return processes.wait_until(found, self.output)

    def pids(self, count):
        return {int(pid) for pid in self.wait_for(r"@pid (\d+)", count)}

    def release(self):
        (self.folder / "go").touch()


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def assert_one_run(server, commands, world_size):
    """Its ranks are the processes that trained, and nothing else has shown up or spoken."""
    job = commands[0].name
    run = server.wait_for_run(job, state="running")
    processes.wait_until(
        lambda: server.get(f"runs/{run['id']}")["ranks_seen"] == world_size,
        lambda: f"{world_size} ranks in {server.runs(job)}",
    )
    trained = set().union(*(each.pids(world_size // len(commands)) for each in commands))
    for each in commands:
        each.release()
    assert [each.wait() for each in commands] == [0] * len(commands), commands[0].output()
    server.wait_for_run(job, state="finished")
    assert [each["world_size"] for each in server.runs(job)] == [world_size]
    ranks = [server.get(f"runs/{run['id']}/ranks/{rank}") for rank in range(world_size)]
    assert {rank["pid"] for rank in ranks} == trained
    assert server.alerts(job) == []
    said = [len(each.said()) for each in commands]
    outputs = [each.output() for each in commands]
    assert any(f"{job}: Finished" in each for each in outputs), outputs
    assert said[0] == max(said) == 1, commands[0].output()
