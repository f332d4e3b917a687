"""A real ``rankwatch serve``."""

import os
import ssl

import httpx

from tests.support import command as rankwatch
from tests.support import processes

#: Loading the usual certificates takes 20 ms, and nothing here needs them.
_NO_CERTIFICATES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


class Server:
    def __init__(self, folder, *flags, port=None, db=None, command=None, env=None):
        self.port = port or processes.free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.log = folder / "server.log"
        self.db = db or folder / "rankwatch.db"
        self.http = httpx.Client(
            base_url=self.url, verify=_NO_CERTIFICATES, trust_env=False, timeout=30
        )
        self._command = command
        self._env = env or {}
        self._flags = ["--port", self.port, "--db", self.db, *flags]

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        self.http.close()

    def start(self):
        self.launch()
        self.wait_until_up()

    def launch(self):
        """Without a ``command``, it is forked with its imports done."""
        env, arguments = os.environ | self._env, ["serve", *self._flags]
        if self._command:
            self.process = processes.start([*self._command, *arguments], self.log, env=env)
        else:
            self.process = rankwatch.start(arguments, self.log, env=env)

    def wait_until_up(self):
        processes.wait_until(self._is_up, self.log.read_text)

    def stop(self):
        self.process.terminate()
        self.process.wait(processes.PATIENCE_S)
        self.kill()

    def kill(self):
        processes.kill(self.process)

    def get(self, path, **params):
        """A path without a leading slash is under ``/api/v1``."""
        path = path if path.startswith("/") else f"/api/v1/{path.removeprefix('api/v1/')}"
        return self.http.get(path, params=params or None).raise_for_status().json()

    def alerts(self, job, **params):
        return self.get("alerts", job=_name(job), **params)["alerts"]

    def runs(self, job, **params):
        return self.get("runs", job=_name(job), **params)["runs"]

    def wait_for_alert(self, job, kind, **params):
        return processes.wait_until(
            lambda: self.alerts(job, kind=kind, **params),
            lambda: f"{kind}; there are {[alert['summary'] for alert in self.alerts(job)]}",
        )[0]

    def wait_for_run(self, job, **params):
        return processes.wait_until(
            lambda: self.runs(job, **params), lambda: f"{params}; there are {self.runs(job)}"
        )[0]

    def _is_up(self):
        assert self.process.poll() is None, self.log.read_text()
        try:
            return self.http.get("/healthz").is_success
        except httpx.TransportError:
            return False


def _name(job):
    return getattr(job, "name", job)
