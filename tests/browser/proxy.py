"""A reverse proxy that serves the dashboard under a path prefix, and can be unplugged.

It adds a content security policy, as a careful deployment would.
"""

from __future__ import annotations

import select
import socket
import socketserver
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

PREFIX = "/user/ada/proxy"
HTML = b"\r\ncontent-type: text/html"
POLICY = b"\r\ncontent-security-policy: script-src 'self'"


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, server_url: str) -> None:
        super().__init__(("127.0.0.1", 0), _Connection)
        self.upstream = ("127.0.0.1", urlsplit(server_url).port)
        self.url = f"http://127.0.0.1:{self.server_address[1]}{PREFIX}"
        self.plugged = True


class _Connection(socketserver.BaseRequestHandler):
    server: Proxy

    def handle(self) -> None:
        with suppress(OSError), socket.create_connection(self.server.upstream) as upstream:
            other_end = {self.request: upstream, upstream: self.request}
            while self.server.plugged:
                for source in select.select(list(other_end), [], [], 0.1)[0]:
                    data = source.recv(65536)
                    if not data:
                        return
                    data = data.replace(f"GET {PREFIX}/".encode(), b"GET /")
                    other_end[source].sendall(data.replace(HTML, POLICY + HTML))


@contextmanager
def proxy_to(server_url: str) -> Iterator[Proxy]:
    with Proxy(server_url) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.plugged = False
            proxy.shutdown()
