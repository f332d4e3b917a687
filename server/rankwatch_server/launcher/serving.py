"""The process of a server that the command has started.

It prints its URL and token, or why it has none. It ends once its stdin is closed and nobody is
connected, so it neither lingers after a killed command nor deserts a launch that relies on it. A
scheduler's SIGTERM reaches it together with the ranks, whose end it has yet to record.
"""

from __future__ import annotations

import os
import sys
import threading
import time

from rankwatch_server.api.configuring import SettingError, read_settings
from rankwatch_server.api.serving import ListenError, Server
from rankwatch_server.store.database import InUseError, StoreError

#: For the verdict on ranks that have only just gone.
JUDGING_S = 5.0


def main(port: int) -> None:
    try:
        server, own_file = _start(port)
    except (ListenError, SettingError, StoreError) as error:
        print(error)
    else:
        is_new = "new" if server.token_is_new else ""
        print(server.url, server.token or "", is_new, own_file, sep="\t", flush=True)
        threading.Thread(target=_end_when_unused, args=(server,), daemon=True).start()
        server.outlives_signals = True
        server.serve_forever()


def _start(port: int) -> tuple[Server, str]:
    """Another launch's server may have the database. This one then gets a file beside it."""
    try:
        return Server(read_settings(port=port)), ""
    except InUseError as error:
        own_file = str(error.path.with_stem(f"{error.path.stem}-{os.getpid()}"))
        return Server(read_settings(port=port, db=own_file)), own_file


def _end_when_unused(server: Server) -> None:
    os.read(sys.stdin.fileno(), 1)
    used_at = time.monotonic()
    server.outlives_signals = False
    while True:
        runs = list(server.monitor.registry.runs.values())
        if server.server_state.connections:
            used_at = time.monotonic()
        elif all(run.ended_at for run in runs) or time.monotonic() - used_at > JUDGING_S:
            server.should_exit = True
            return
        time.sleep(0.1)
