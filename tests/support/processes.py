"""Processes that cannot outlive their test, and waiting for conditions."""

import contextlib
import ctypes
import os
import re
import signal
import socket
import subprocess
import sys
import time

PATIENCE_S = 90
#: What ``rankwatch run`` prints after a job that has finished.
RECEIPT = re.compile(r"^\[rankwatch\] .*: Finished.*\n(\[rankwatch\]   .*\n)*", re.MULTILINE)


def wait_until(condition, what, patience_s=PATIENCE_S):
    """Give the condition's first true value. ``what`` is a text, or a function that makes one."""
    deadline, pause_s = time.monotonic() + patience_s, 0.05
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what() if callable(what) else what}")
        time.sleep(pause_s)
        pause_s = min(1.3 * pause_s, 0.3)  # most conditions cost a request
    return value


def free_port():
    """The port is left in TIME_WAIT, so that for a minute the kernel gives it to nobody else."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        with socket.create_connection(probe.getsockname()):
            probe.accept()[0].close()
        return probe.getsockname()[1]


def start(command, log, errors=None, **options):
    with log.open("a") as output, (errors or log).open("a") as error_output:
        return subprocess.Popen(
            [str(part) for part in command],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=error_output,
            start_new_session=True,
            preexec_fn=prepare_child,
            **options,
        )


def kill(*processes):
    for process in processes:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    for process in processes:
        process.wait()
        if process.stdin:
            process.stdin.close()


def take_interrupts():
    """A background shell has its children ignore these."""
    for number in signal.SIGINT, signal.SIGQUIT:
        signal.signal(number, signal.SIG_DFL)


def prepare_child():
    """It dies with the tests."""
    take_interrupts()
    if sys.platform == "linux":
        pr_set_pdeathsig = 1
        ctypes.CDLL(None).prctl(pr_set_pdeathsig, signal.SIGKILL)
