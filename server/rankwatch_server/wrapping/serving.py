"""The process of a server that the command has started.

It prints its URL, or why it has none. It ends once its stdin is closed and nobody is connected, so
it neither lingers after a killed command nor deserts another launch that has come to rely on it.
"""

from __future__ import annotations

import os
import sys
import threading
import time

import pydantic

from rankwatch_server.api.serving import ListenError, Server
from rankwatch_server.settings import Settings
from rankwatch_server.store.database import StoreError

#: For the verdict on ranks that have only just gone.
JUDGING_S = 5.0


def main(port: int) -> None:
    try:
        server = Server(Settings(port=port))
    except pydantic.ValidationError as error:
        problem = error.errors()[0]
        name = f"RANKWATCH_{str(problem['loc'][0]).upper()}"
        print(f"{name} is {problem['input']!r}: {problem['msg'].lower()}")
    except (ListenError, StoreError) as error:
        print(error)
    else:
        print(server.url, flush=True)
        threading.Thread(target=_end_when_unused, args=(server,), daemon=True).start()
        server.serve_forever()


def _end_when_unused(server: Server) -> None:
    os.read(sys.stdin.fileno(), 1)
    used_at = time.monotonic()
    while True:
        runs = list(server.monitor.registry.runs.values())
        if server.server_state.connections:
            used_at = time.monotonic()
        elif all(run.ended_at for run in runs) or time.monotonic() - used_at > JUDGING_S:
            server.should_exit = True
            return
        time.sleep(0.1)
