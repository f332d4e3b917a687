"""Imports torch once, and forks a rank for each line of JSON on its stdin.

It runs in the job's own Python, through ``python -c``, so that a child's script is ``__main__``.
"""

import ctypes
import gc
import json
import os
import select
import signal
import sys
from pathlib import Path

import torch
import torch._dynamo  # an optimizer imports it, which takes as long as torch itself

PR_SET_PDEATHSIG = 1


def serve():
    """Returns only in a child, with its script's code."""
    results = {}
    gc.freeze()  # or each child would copy all of torch, as its collector went over it
    while True:
        for pid in list(results):
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                os.symlink(str(os.waitstatus_to_exitcode(status)), results.pop(pid))  # in one step
        if not select.select([sys.stdin], [], [], 0.05)[0]:
            continue
        line = sys.stdin.readline()  # each is answered before the next comes
        if not line:
            os._exit(0)
        request = json.loads(line)
        pid = os.fork()
        if not pid:
            return _become(**request)
        results[pid] = request["result"]
        print(pid, flush=True)


def _become(script, env, cwd, log, result):
    os.setsid()
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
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
