"""Starts a demo's ranks, and makes sure that none outlives the demo."""

from __future__ import annotations

import os
import signal
import socket
import subprocess
import sys
from types import TracebackType

from rankwatch_server.demo import WORLD_SIZE, Scenario


class DemoJob:
    def __init__(self, scenario: Scenario, url: str, folder: str, token: str | None = None) -> None:
        self._scenario, self._url, self._folder, self._token = scenario, url, folder, token
        self._ranks: list[subprocess.Popen[bytes]] = []

    def __enter__(self) -> DemoJob:
        # uvicorn raises the signal again once it has stopped, and clean-up must still run.
        for name in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(name, signal.default_int_handler)
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        env = os.environ | {
            "RANKWATCH_URL": self._url,
            "RANKWATCH_JOB": self._scenario.job,
            "RANKWATCH_DISABLE": "0",
            "MASTER_ADDR": "127.0.0.1",
            "MASTER_PORT": str(port),
            "WORLD_SIZE": str(WORLD_SIZE),
            "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
            "OMP_NUM_THREADS": "1",
        }
        if self._token is not None:
            env["RANKWATCH_TOKEN"] = self._token
        for rank in range(self._scenario.ranks):
            # A rank ends itself when its stdin closes, which also covers a demo that is killed.
            process = subprocess.Popen(
                [sys.executable, self._scenario.script],
                env=env | {"RANK": str(rank)},
                cwd=self._folder,
                stdin=subprocess.PIPE,
                start_new_session=True,
            )
            self._ranks.append(process)
        return self

    def wait(self) -> None:
        for process in self._ranks:
            process.wait()

    def kill(self) -> None:
        for process in self._ranks:
            process.send_signal(signal.SIGSTOP)  # or each would report the death of the one before
        for process in self._ranks:
            process.kill()

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> bool:
        self.kill()
        for process in self._ranks:
            process.communicate()
        return isinstance(error, KeyboardInterrupt)
