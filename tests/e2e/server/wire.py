"""A rank played by hand, in the JSON that docs/api.md describes."""

import json
import time
import uuid

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from tests.support.processes import PATIENCE_S, wait_until


def open_socket(server, path):
    url = f"ws://127.0.0.1:{server.port}/api/v1/{path}"
    return connect(url, proxy=None, open_timeout=PATIENCE_S, ping_interval=None, max_queue=None)


def receive(socket):
    return json.loads(socket.recv(PATIENCE_S))


def refusal(socket):
    """The code and the reason with which the server closes the connection."""
    with pytest.raises(ConnectionClosed) as closed:
        list(iter(lambda: receive(socket), None))
    return closed.value.rcvd.code, closed.value.rcvd.reason


class Rank:
    def __init__(self, socket, job, rank=0, world_size=1, **more):
        self.socket, self.rank = socket, rank
        self.hello = {
            "version": 1,
            "process": uuid.uuid4().hex,
            "job": job,
            "launch": "node0:29500",
            "rank": rank,
            "world_size": world_size,
            "host": "node0",
            "pid": 100 + rank,
        } | more

    def introduce(self):
        self.socket.send(json.dumps({"hello": self.hello | {"clock_s": time.monotonic()}}))
        return self

    def join(self, **fields):
        self.run = receive(self.introduce().socket)["run"]
        self.report(**fields)
        return self

    def report(self, **fields):
        report = {"rank": self.rank, "clock_s": time.monotonic()} | fields
        self.socket.send(json.dumps({"report": report}))

    def finish(self, **fields):
        self.report(**{"ending": {}} | fields)
        self.socket.close()

    def fail(self, message="loss is nan", **fields):
        site = {"file": "/home/me/train.py", "line": 44, "function": "main", "own": True}
        error = {"type": "ValueError", "message": message, "site": site}
        self.finish(error=error, ending={"code": 1}, **fields)


def wait_for_state(server, run, state):
    return wait_for_run(server, run, state=state)


def wait_for_run(server, run, **wanted):
    def look():
        return server.get(f"runs/{run}")

    def matching():
        found = look()
        return found if wanted.items() <= found.items() else None

    return wait_until(matching, lambda: f"{wanted}; the run is {look()}")
