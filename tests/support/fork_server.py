"""Imports torch once, and forks a rank for each line of JSON on its stdin.

It runs in the job's own Python, through ``python -c``, so that a child's script is ``__main__``.
"""

import ctypes
import json
import os
import signal
import sys
from pathlib import Path

import torch
import torch._dynamo  # an optimizer imports it, which takes as long as torch itself

PR_SET_PDEATHSIG = 1


def serve():
    """Returns only in a child, with its script's code."""
    results = {}
    signal.signal(signal.SIGCHLD, lambda *_: _reap(results))
    for line in sys.stdin:
        request = json.loads(line)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
        pid = os.fork()
        if not pid:
            return _become(**request)
        results[pid] = request["result"]
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])
        print(pid, flush=True)
    os._exit(0)


def _reap(results):
    for pid in list(results):
        ended, status = os.waitpid(pid, os.WNOHANG) if pid in results else (0, 0)
        if ended:
            os.symlink(str(os.waitstatus_to_exitcode(status)), results.pop(pid))  # in one step


def _become(script, env, cwd, log, result):
    os.setsid()
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])
    output = os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    for number, source in enumerate([os.pipe()[0], output, output]):  # nobody ever types
        os.dup2(source, number)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    torch.seed()
    sys.argv[:] = [script]
    sys.path[:1] = [str(Path(script).parent), *env["PYTHONPATH"].split(os.pathsep)]
    sys.modules["__main__"].__file__ = script
    return compile(Path(script).read_text(), script, "exec")
