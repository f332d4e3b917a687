"""Keeps the hook's threads and sockets apart from the job's signals and standard streams."""

from __future__ import annotations

import contextlib
import signal
import socket

#: Raised by the thread's own instructions. Blocked, they would bypass ``faulthandler``.
_FAULTS = ("SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL", "SIGABRT")


def block_signals() -> None:
    """On the calling thread, which must be the hook's own.

    It then takes no signal that the job has blocked in order to wait for it, and a broken pipe
    cannot kill a job that has restored SIGPIPE's default.
    """
    if hasattr(signal, "pthread_sigmask"):
        faults = {getattr(signal, name) for name in _FAULTS}
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals() - faults)


def above_stdio(own: socket.socket) -> socket.socket:
    """In a closed stream's place, it would get the job's output, or be replaced by its log."""
    with contextlib.ExitStack() as low:
        while own.fileno() <= 2:
            own = low.enter_context(own).dup()
    return own
