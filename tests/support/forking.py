"""Starts ranks by forking a process that has imported torch, which spares each several seconds."""

import functools
import json
import os
import signal
import subprocess
from pathlib import Path

from tests.support import processes

_SERVE = f"""
import runpy
exec(runpy.run_path({str(Path(__file__).with_name("fork_server.py"))!r})["serve"]())
"""


@functools.cache
def _server(python):
    env = os.environ | {"OMP_NUM_THREADS": "1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(
        [python, "-c", _SERVE], env=env, text=True, preexec_fn=processes.prepare_child, **pipes
    )


class ForkedProcess:
    """As much of ``subprocess.Popen`` as a job needs."""

    stdin = None

    def __init__(self, python, script, log, env, cwd):
        self._result, server = log.with_suffix(".exit"), _server(python)
        request = {"script": script, "env": env, "cwd": cwd, "log": log, "result": self._result}
        print(json.dumps(request, default=str), file=server.stdin, flush=True)
        self.pid = int(server.stdout.readline())
        processes.wait_until(self._leads_its_group, f"process {self.pid} to start")

    def _leads_its_group(self):
        try:
            return os.getpgid(self.pid) == self.pid
        except ProcessLookupError:
            return True

    def poll(self):
        return int(os.readlink(self._result)) if self._result.is_symlink() else None

    def wait(self):
        processes.wait_until(self._result.is_symlink, f"process {self.pid} to end")
        return self.poll()

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def send_signal(self, number):
        os.kill(self.pid, number)
