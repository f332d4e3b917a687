"""Passes signals on to the command, so that it gets each of them once.

The command stays in our process group, which keeps the terminal and job control as they were. So
a signal to the group, as from Ctrl-C, has reached it already, and one to our pid has not. A handler
cannot tell the two apart. A witness can: an idle process in the group, whose pid nobody knows.
"""

from __future__ import annotations

import contextlib
import os
import queue
import resource
import signal
import subprocess
import sys
import time
from typing import NoReturn

PASSED_ON = (
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGALRM,
)
#: A scheduler signals a job's processes one after another.
SPREAD_S = 0.1

_WITNESS = """
import os, signal
while asked := os.read(0, 1):
    seen = asked[0] in signal.sigpending()
    if seen:
        signal.sigwait([asked[0]])
    os.write(1, b"y" if seen else b"n")
"""


class Relay:
    def __enter__(self) -> Relay:
        self._received: queue.SimpleQueue[int] = queue.SimpleQueue()
        # What is ignored, as under nohup, stays so, and the command inherits that.
        heeded = [each for each in PASSED_ON if signal.getsignal(each) != signal.SIG_IGN]
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, heeded)  # for the witness to inherit
        self._witness = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _WITNESS],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
        )
        for each in heeded:
            signal.signal(each, lambda number, _: self._received.put(number))
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        return self

    def __exit__(self, *_: object) -> None:
        self._witness.kill()
        self._witness.communicate()

    def receive(self, timeout_s: float) -> int | None:
        try:
            return self._received.get(timeout=timeout_s)
        except queue.Empty:
            return None

    def pass_on(self, number: int, command: subprocess.Popen[bytes]) -> None:
        time.sleep(SPREAD_S)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if not (self._reached_the_group(number) and os.getpgid(command.pid) == os.getpgrp()):
                command.send_signal(number)

    def _reached_the_group(self, number: int) -> bool:
        asking, answers = self._witness.stdin, self._witness.stdout
        assert asking is not None
        assert answers is not None
        try:
            asking.write(bytes([number]))
            return answers.read(1) == b"y"
        except OSError:
            return False


def exit_like(returncode: int) -> NoReturn:
    """Die of the command's signal, if it did: a shell's loop ends on Ctrl-C only then."""
    if returncode < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # ours would overwrite the job's
        with contextlib.suppress(OSError):  # SIGKILL has no handler to reset
            signal.signal(-returncode, signal.SIG_DFL)
        os.kill(os.getpid(), -returncode)
    sys.exit(returncode if returncode >= 0 else 128 - returncode)
