"""What notices are sent to, on loopback."""

import contextlib
import json
import socketserver
import threading
import time
from dataclasses import dataclass
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from tests.support import processes

SECRET = "s3cr3t-T0KEN"


@dataclass
class Request:
    body: object
    status: int
    at: float


@contextlib.contextmanager
def _serving(server):
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()


class Receiver:
    """Answers with ``status``, or with what that function gives for the body."""

    def __init__(self, status=200, headers=None):
        self.status, self.requests = status, []
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                status = receiver.status(body) if callable(receiver.status) else receiver.status
                receiver.requests.append(Request(body, status, time.monotonic()))
                self.send_response(status, f"About {self.path}")
                for name, value in (headers or {}).items():
                    self.send_header(name, value)
                self.end_headers()

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}/hooks/{SECRET}"

    @contextlib.contextmanager
    def running(self):
        with _serving(self.server):
            yield self

    def taken(self):
        return [request.body for request in self.requests if request.status == 200]

    def wait_for(self, count):
        processes.wait_until(lambda: len(self.taken()) >= count, lambda: self.requests)
        return self.taken()


@contextlib.contextmanager
def mailbox():
    """Gives the port of an SMTP server, and the list in which its mail arrives."""
    mails = []

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            self.wfile.write(b"220 ready\r\n")
            for line in self.rfile:
                if line.upper().startswith(b"DATA"):
                    self.wfile.write(b"354 go on\r\n")
                    text = b"".join(iter(self.rfile.readline, b".\r\n"))
                    mails.append(message_from_bytes(text, policy=policy.default))
                self.wfile.write(b"250 ok\r\n")

    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
    with _serving(server):
        yield server.server_address[1], mails


class Alertmanager:
    """Debian's. It keeps alerts in memory only, so a restart makes it forget them."""

    def __init__(self, folder):
        self._folder, self._address = folder, f"127.0.0.1:{processes.free_port()}"
        self.url = f"http://{self._address}"
        (folder / "alertmanager.yml").write_text("route: {receiver: x}\nreceivers: [{name: x}]\n")

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        log = self._folder / "alertmanager.log"
        command = [
            "prometheus-alertmanager",
            f"--config.file={self._folder / 'alertmanager.yml'}",
            f"--storage.path={self._folder / 'alertmanager'}",
            f"--web.listen-address={self._address}",
            "--cluster.listen-address=",
        ]
        self._process = processes.start(command, log)
        processes.wait_until(self._is_up, log.read_text)

    def kill(self):
        processes.kill(self._process)

    def alerts(self):
        answer = httpx.get(f"{self.url}/api/v2/alerts", trust_env=False, timeout=30)
        return answer.raise_for_status().json()

    def wait_for(self, *severities):
        def firing():
            return tuple(alert["labels"]["severity"] for alert in self.alerts())

        processes.wait_until(lambda: firing() == severities, self.alerts)
        return self.alerts()

    def _is_up(self):
        with contextlib.suppress(httpx.HTTPError):
            return self.alerts() == []
        return False
