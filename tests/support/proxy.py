"""A reverse proxy that serves under a path prefix, and can be unplugged, cut or blocked.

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
        #: While it is cleared, connections stay open and nothing passes.
        self.flowing = threading.Event()
        self.flowing.set()
        self.open: set[socket.socket] = set()

    def cut(self) -> None:
        """Like unplugging, but every connection closes at the same moment."""
        for each in list(self.open):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
        self.plugged = False


class _Connection(socketserver.BaseRequestHandler):
    server: Proxy

    def handle(self) -> None:
        with suppress(OSError), socket.create_connection(self.server.upstream) as upstream:
            other_end = {self.request: upstream, upstream: self.request}
            self.server.open.add(upstream)
            while self.server.plugged:
                for source in select.select(list(other_end), [], [], 0.1)[0]:
                    self.server.flowing.wait()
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
            proxy.flowing.set()
            proxy.shutdown()
