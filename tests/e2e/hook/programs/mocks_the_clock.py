"""A test replaces the clock and the system's calls with mocks, which only it may call."""

import contextlib
import sys
import threading
import time
from unittest import mock

import rankwatch

MOCKED = """
    time.monotonic time.time time.time_ns time.perf_counter time.thread_time time.sleep
    builtins.open os.getpid os.listdir os.urandom os.stat os.fstat os.write select.poll
    socket.socket socket.gethostname socket.getaddrinfo json.dumps json.loads secrets.token_bytes
    threading.get_ident threading.enumerate gc.disable gc.enable linecache.getline
"""

rankwatch.watch()
wait, monotonic = threading.Event().wait, time.monotonic
with contextlib.ExitStack() as patches:
    mocks = {name: patches.enter_context(mock.patch(name)) for name in MOCKED.split()}
    # As freezegun does, which also finds the copies that modules have imported.
    for module in list(sys.modules.values()):
        for name, value in list(getattr(module, "__dict__", {}).items()):
            if value is monotonic:
                patches.enter_context(mock.patch.object(module, name, mocks["time.monotonic"]))
    for each in mocks.values():
        each.reset_mock()
    rankwatch.step()
    wait(2.5)
    called = [name for name, each in mocks.items() if each.called]
print(called)
