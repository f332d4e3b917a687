"""Starts ranks and servers by forking a process that has done their imports, which take seconds.

All of pytest's workers share one such process for each Python and each set of imports.
"""

import errno
import hashlib
import json
import os
import re
import signal
import socket
import subprocess
import sys
import uuid
from pathlib import Path

from tests.support import processes

#: An optimizer imports the compiler, which takes as long as torch itself.
TORCH = ("torch", "torch._dynamo")
SERVER = ("rankwatch_server.cli", "rankwatch_server.api.serving", "alembic.ddl.sqlite")
#: By a word in the name of a job that needs them.
_TRAINERS = {
    "lightning": ("lightning",),
    "transformers": ("transformers.trainer",),
    "accelerate": ("accelerate",),
}
_TAKEN_BY_A_FORK = {"PYTHON", "PYTHONPATH", "PYTHONWARNINGS"}
_TESTS_PID = os.getppid() if "PYTEST_XDIST_WORKER" in os.environ else os.getpid()
_SERVE = f"""
import runpy, sys
exec(runpy.run_path({str(Path(__file__).with_name("fork_server.py"))!r})["serve"](*sys.argv[1:]))
"""


def imports_of(script, env):
    """What the script imports anyway before it starts the hook, or None if it must start afresh."""
    before_the_hook = Path(script).read_text().partition("rankwatch.watch(")[0]
    packages = set(re.findall(r"^(?:import|from) (\w+)", before_the_hook, re.MULTILINE))
    sets_up_python = {name for name in env if name.startswith("PYTHON")} - _TAKEN_BY_A_FORK
    uses_torch = not packages.isdisjoint({"torch", "kit", "gpu", "trainers", *_TRAINERS})
    if sys.platform != "linux" or sets_up_python or not uses_torch:
        return None
    return TORCH + sum((more for name, more in _TRAINERS.items() if name in packages), ())


def _connect(python, imports):
    name = hashlib.sha256(repr((str(python), imports)).encode()).hexdigest()[:16]
    address = f"\0rankwatch-tests-{_TESTS_PID}-{name}"
    with socket.socket(socket.AF_UNIX) as listener:
        try:
            listener.bind(address)
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
        else:
            listener.listen(256)
            subprocess.Popen(
                [python, "-c", _SERVE, str(listener.fileno()), str(_TESTS_PID), *imports],
                env=os.environ | {"OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[listener.fileno()],
                start_new_session=True,
                preexec_fn=processes.take_interrupts,
            )
    asking = socket.socket(socket.AF_UNIX)
    processes.wait_until(lambda: asking.connect_ex(address) == 0, "the fork server")
    return asking


class ForkedProcess:
    """As much of ``subprocess.Popen`` as the tests need."""

    stdin = None

    def __init__(self, python, imports, argv, env, cwd, stdout, stderr=None):
        self._result = stdout.with_name(f".{uuid.uuid4().hex}.exit")
        request = {"argv": list(map(str, argv)), "env": env, "cwd": cwd, "result": self._result}
        request |= {"stdout": stdout, "stderr": stderr or stdout}
        for log in filter(None, (stdout, stderr)):
            log.touch()
        with _connect(python, imports) as asking, asking.makefile("rw") as lines:
            print(json.dumps(request, default=str), file=lines, flush=True)
            self.pid = int(lines.readline())

    def poll(self):
        return int(os.readlink(self._result)) if self._result.is_symlink() else None

    def wait(self, timeout=processes.PATIENCE_S):
        processes.wait_until(self._result.is_symlink, f"process {self.pid} to end", timeout)
        return self.poll()

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)
