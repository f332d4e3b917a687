"""Stands in for a server, to show what a rank puts on the wire and when."""

import contextlib
import json
import threading

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from tests.support.processes import PATIENCE_S, wait_until


class StandIn:
    """Gives each connection to ``handle``, for the length of a ``with``."""

    def __init__(self, handle, **options):
        self._server = serve(handle, "127.0.0.1", 0, **options)
        self.url = f"127.0.0.1:{self._server.socket.getsockname()[1]}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()


class Listener(StandIn):
    def __init__(self, interval_s=1.0):
        self.handshakes = 0
        #: While it is cleared, handshakes wait.
        self.answering = threading.Event()
        self.answering.set()
        self.reports = []
        self._interval_s = interval_s
        self._read = 0
        super().__init__(self._listen, process_request=self._hold, open_timeout=None)

    def __exit__(self, *_):
        self.answering.set()
        super().__exit__()

    def reply(self, **fields):
        self._connection.send(json.dumps({"rank": 0, **fields}))

    def next_report(self, when):
        """The first one that meets the condition, after the one that this gave last."""

        def find():
            while self._read < len(self.reports):
                self._read += 1
                if when(report := self.reports[self._read - 1]):
                    return report
            return None

        return wait_until(find, lambda: f"a report; the last are {self.reports[-2:]}")

    def _hold(self, *_):
        self.handshakes += 1
        self.answering.wait(PATIENCE_S)

    def _listen(self, connection):
        self._connection = connection
        with contextlib.suppress(ConnectionClosed):
            for message in map(json.loads, connection):
                if "hello" in message:
                    self.reply(run="run", interval_s=self._interval_s, clock_offset_s=0)
                else:
                    self.reports.append(message["report"])
