"""The load generator: simulated ranks that speak the real protocol over real WebSockets.

    with Generator(server.url) as generator:
        job = generator.launch(Script(4096))

They behave as the hook does: each reports at the interval that it is given, at once when the job
hangs or when it is asked, follows the clock offset that it is told, pings, and reconnects. One
thread drives bare sockets, since a WebSocket library would cost as much as the server under test.
"""

import base64
import contextlib
import heapq
import itertools
import math
import os
import queue
import random
import selectors
import socket
import struct
import threading
import time
import uuid
from urllib.parse import urlencode, urlsplit

import msgspec

from rankwatch import protocol as wire
from rankwatch.transport.encoding import encode
from rankwatch.transport.websocket import MAX_PING_S, REPORTS_TO_A_PING
from tests.support.processes import PATIENCE_S

LOOK_EVERY_S = 0.05
HANDSHAKE_S = 60.0
MAX_RETRY_S = 4.0
TEXT, BINARY, CLOSE, PING = 1, 2, 8, 9


class SimulatedJob:
    def __init__(self, script, name, host_prefix, ranks_per_host):
        self.script, self.name = script, name or f"crowd-{uuid.uuid4().hex[:6]}"
        #: The run's id, once the server has named it, and the interval that it last asked for.
        self.run, self.interval_s = None, 1.0
        self.reports_sent = self.bytes_sent = 0
        self.connections = {}
        self.phase = script.phase(time.time())
        self._launch = uuid.uuid4().hex
        self._host_prefix, self._per_host = host_prefix, ranks_per_host

    @property
    def ranks_connected(self):
        return sum(len(each.ranks) for each in list(self.connections.values()) if each.is_open)

    def hello(self, rank, run):
        hello = wire.Hello(
            wire.VERSION, f"{self._launch}-{rank}", self.name, self._launch, rank,
            self.script.world_size, time.time(), f"{self._host_prefix}{rank // self._per_host:03}",
            1000 + rank, run,
        )  # fmt: skip
        return encode(wire.Message(hello=hello))


class Generator:
    def __init__(self, url, token=None):
        self._url, self._token = urlsplit(url), token
        self._selector = selectors.DefaultSelector()
        self._orders, self._timers = queue.SimpleQueue(), []
        self._order_of_timers = itertools.count()
        self._jobs, self._closing, self._error = [], False, None
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        """Every rank goes at once, with no goodbye."""
        self._closing = True
        self._thread.join(PATIENCE_S)
        if error := self._error:
            self._error = None
            raise error

    def launch(
        self, script, name=None, *, ranks=None, per_connection=1, per_host=8, host_prefix="node"
    ):
        """All of the ranks connect at once."""
        job = SimulatedJob(script, name, host_prefix, per_host)
        self._orders.put(lambda: self._jobs.append(job))
        self.join(job, range(script.world_size) if ranks is None else ranks, per_connection)
        return job

    def join(self, job, ranks, per_connection=1):
        def connect():
            for first in range(0, len(ranks), per_connection):
                connection = _Connection(self, job, ranks[first : first + per_connection])
                job.connections[ranks[first]] = connection
                connection.open()

        self._orders.put(connect)

    def kill(self, job, rank):
        """That rank's connection closes, with no goodbye."""
        self._orders.put(lambda: job.connections.pop(rank).close())

    def ask(self, job):
        """Every rank reports in full now."""
        self._orders.put(lambda: self._report_now(job, in_full=True))

    def end(self, job, *, cleanly):
        def end():
            self._jobs.remove(job)
            while job.connections:
                _, connection = job.connections.popitem()
                if cleanly:
                    connection.report(last=True)
                connection.close(gently=cleanly)

        self._orders.put(end)

    def at(self, moment, action):
        heapq.heappush(self._timers, (moment, next(self._order_of_timers), action))

    def _run(self):
        try:
            self._look()
            while not self._closing:
                for key, events in self._selector.select(self._timers[0][0] - time.time()):
                    key.data(events)
                now = time.time()
                while self._timers[0][0] <= now:
                    heapq.heappop(self._timers)[2]()
        except Exception as error:
            self._error = error
        finally:
            for key in list(self._selector.get_map().values()):
                key.fileobj.close()
            self._selector.close()

    def _look(self):
        self.at(time.time() + LOOK_EVERY_S, self._look)
        while not self._orders.empty():
            self._orders.get()()
        phases = {script: script.phase(time.time()) for script in {j.script for j in self._jobs}}
        for job in self._jobs:
            if job.phase != phases[job.script]:
                resumes = job.phase != "starting" and phases[job.script] is None
                job.phase = phases[job.script]
                self._report_now(job, in_full=not resumes)

    def _report_now(self, job, *, in_full):
        for connection in list(job.connections.values()):
            # A culprit's evidence must be replaced, or its odd operation would be remembered.
            is_culprit = not job.script.special.isdisjoint(connection.ranks)
            connection.report(in_full=in_full or is_culprit)

    def _request(self, job):
        path = f"{self._url.path}/api/v1/ingest?{urlencode({'job': job.name})}"
        lines = [
            f"GET {path} HTTP/1.1",
            f"Host: {self._url.netloc}",
            "Upgrade: websocket",
            "Connection: Upgrade",
            f"Sec-WebSocket-Key: {base64.b64encode(os.urandom(16)).decode()}",
            "Sec-WebSocket-Version: 13",
            *[f"Authorization: Bearer {self._token}"] * bool(self._token),
        ]
        return "\r\n".join([*lines, "", ""]).encode()


class _Connection:
    def __init__(self, generator, job, ranks):
        self._generator, self._job, self.ranks = generator, job, ranks
        self._socket, self._events, self.is_open = None, 0, False
        self._run, self._interval_s, self._offset_s, self._retry_s = None, 1.0, 0.0, 0.25
        self._floor_s, self._doubt_s = -math.inf, 0.0
        self._phase, self._due_at = random.random(), None
        self._slot, self._heard_at = int(time.time() / wire.SLOT_S), time.time()

    def open(self):
        if self._job.connections.get(self.ranks[0]) is not self:
            return
        url, own = self._generator._url, socket.socket()
        own.setblocking(False)
        own.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        own.connect_ex((url.hostname, url.port))
        self._socket, self._unsent, self._unread = own, self._generator._request(self._job), b""
        self._events = selectors.EVENT_READ | selectors.EVENT_WRITE
        self._generator._selector.register(own, self._events, self._on_ready)
        self._generator.at(time.time() + HANDSHAKE_S, lambda: self._give_up(own))

    def close(self, *, gently=False):
        """Closing a socket with unread replies would discard the last report."""
        own, self._socket, self.is_open = self._socket, None, False
        if own is not None:
            self._generator._selector.unregister(own)
            if gently:
                with contextlib.suppress(OSError):
                    own.shutdown(socket.SHUT_WR)
                self._generator.at(time.time() + 2.0, own.close)
            else:
                own.close()

    def report(self, ranks=None, *, in_full=False, last=False):
        if not self.is_open:
            return
        job, now = self._job, time.time()
        since, slot = self._slot, int((now + self._offset_s) / wire.SLOT_S)
        options = {"in_full": in_full, "last": last}
        options["clock"] = round(self._offset_s, 2), round(self._doubt_s, 2)
        if self._floor_s == -math.inf:
            since = slot  # it has yet to learn the server's clock
        elif ranks is None:
            self._slot, self._doubt_s = max(since, slot), self._offset_s - self._floor_s
        frames = [
            _frame(BINARY, job.script.report(rank, since, slot, job.phase, **options))
            for rank in ranks or self.ranks
        ]
        job.reports_sent += len(frames)
        job.bytes_sent += sum(map(len, frames))
        if now - self._heard_at > min(REPORTS_TO_A_PING * self._interval_s, MAX_PING_S):
            self._heard_at = now
            frames.append(_frame(PING, b""))
        self._send(b"".join(frames))

    def _await_turn(self):
        turn = math.floor(time.time() / self._interval_s - self._phase + 0.001) + 1
        due_at = (turn + self._phase) * self._interval_s
        if due_at != self._due_at:
            self._due_at = due_at
            self._generator.at(due_at, lambda: self._report_in_turn(due_at))

    def _report_in_turn(self, due_at):
        if due_at == self._due_at and self.is_open:
            if not self._unsent:
                self.report()
            self._await_turn()

    def _give_up(self, own):
        if own is self._socket and not self.is_open:
            self._retry()

    def _retry(self):
        self.close()
        self._generator.at(time.time() + self._retry_s * random.uniform(0.5, 1), self.open)
        self._retry_s = min(2 * self._retry_s, MAX_RETRY_S)

    def _on_ready(self, events):
        if self._socket is not None and events & selectors.EVENT_WRITE:
            self._send(b"")
        if self._socket is None or not events & selectors.EVENT_READ:
            return
        try:
            data = self._socket.recv(1 << 16)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        self._unread += data
        if not data:
            self._retry()
        elif not self.is_open and b"\r\n\r\n" in self._unread:
            self._shake_hands()
        elif self.is_open:
            self._read_frames()

    def _shake_hands(self):
        head, _, self._unread = self._unread.partition(b"\r\n\r\n")
        if not head.startswith(b"HTTP/1.1 101"):
            self._retry()
            return
        self.is_open = True
        self._send(b"".join(_frame(BINARY, self._job.hello(r, self._run)) for r in self.ranks))
        self.report(in_full=True)
        self._await_turn()

    def _read_frames(self):
        data, at, self._heard_at = self._unread, 0, time.time()
        while len(data) >= at + 2 and self.is_open:
            opcode, size, start = data[at] & 15, data[at + 1], at + 2
            if size == 126:
                size, start = int.from_bytes(data[start : start + 2], "big"), start + 2
            if len(data) < start + size:
                break
            at = start + size
            if opcode == CLOSE:
                self._retry()
            elif opcode == TEXT:
                self._obey(msgspec.json.decode(data[start:at], type=wire.Reply))
        self._unread = data[at:]

    def _obey(self, reply):
        if reply.run:
            self._run = self._job.run = reply.run
            self._retry_s = 0.25
        if reply.interval_s not in (None, self._interval_s):
            self._interval_s = self._job.interval_s = reply.interval_s
            self._await_turn()
        if reply.clock_offset_s is not None:
            self._offset_s = reply.clock_offset_s
            self._floor_s = min(self._offset_s, max(self._floor_s, reply.clock_s - time.time()))
            self._doubt_s = max(self._doubt_s, self._offset_s - self._floor_s)
        if reply.want:
            self.report([reply.rank], in_full=reply.want != "report")

    def _send(self, data):
        if self._socket is None:
            return
        self._unsent += data
        try:
            self._unsent = self._unsent[self._socket.send(self._unsent) :]
        except BlockingIOError:
            pass
        except OSError:
            self._retry()
            return
        events = selectors.EVENT_READ | selectors.EVENT_WRITE * bool(self._unsent)
        if events != self._events:
            self._events = events
            self._generator._selector.modify(self._socket, events, self._on_ready)


def _frame(opcode, payload):
    """The mask is zero. The server unmasks all the same."""
    size = len(payload)
    if size < 126:
        return struct.pack("!BB4x", 128 | opcode, 128 | size) + payload
    return struct.pack("!BBH4x", 128 | opcode, 128 | 126, size) + payload
