"""What each release stored and sent, which every later release must still take.

    python -m tests.released.recordings

records this release from a real job, into a folder with its version's name. Never change the
files of a version that has been released.
"""

import contextlib
import gzip
import json
import shutil
import sqlite3
import sys
import tempfile
import threading
import time
from pathlib import Path

from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect
from websockets.sync.server import serve

from rankwatch import __version__
from tests.support.job import Job
from tests.support.processes import wait_until
from tests.support.server import Server

HERE = Path(__file__).parent
RELEASES = sorted(HERE.glob("v*.*"), key=lambda each: [int(n) for n in each.name[1:].split(".")])
ROUTES = ("", "/ranks", "/ranks/0", "/hosts", "/stacks", "/progress", "/lateness")


def read_session(release):
    """(seconds, connection, message) for each message that a rank sent."""
    lines = gzip.decompress((release / "session.jsonl.gz").read_bytes()).splitlines()
    return [tuple(json.loads(line)) for line in lines]


def answers(server, run):
    found = {route: server.get(f"runs/{run}{route}") for route in ROUTES}
    return found | {"alerts": server.get("alerts", run=run)}


@contextlib.contextmanager
def _tap(server, session):
    """Gives a URL that leads to the server. Names of this machine are replaced on the way."""
    connections, began = [], time.monotonic()

    def pump(source, target):
        with contextlib.suppress(ConnectionClosed):
            for data in source:
                target.send(data)

    def relay(rank):
        connections.append(rank)
        with connect(f"ws://127.0.0.1:{server.port}{rank.request.path}", proxy=None) as upstream:
            threading.Thread(target=pump, args=(upstream, rank), daemon=True).start()
            pump((note(connections.index(rank), data) for data in rank), upstream)

    def note(connection, data):
        text = data.decode()
        for path, name in ((sys.prefix, "/env"), (sys.base_prefix, "/python"), (HERE, "/job")):
            text = text.replace(str(path), name)
        message = json.loads(text)
        if "hello" in message:
            message["hello"] |= {"host": "node0", "launch": "node0:29500"}
        session.append((round(time.monotonic() - began, 3), connection, message))
        return json.dumps(message)

    with serve(relay, "127.0.0.1", 0) as tap:
        threading.Thread(target=tap.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{tap.socket.getsockname()[1]}"


def record(release, folder):
    session = []
    with Server(folder) as server, _tap(server, session) as url:
        with Job(HERE / "train.py", 3, url, folder, {"RANKWATCH_JOB": "released"}) as job:
            run = server.wait_for_alert(job, "rank_exhausted")["run"]
            wait_until(lambda: server.alerts(job, state="resolved"), "the forecast's end")
        server.wait_for_run(job, state="failed")
        server.stop()
        with contextlib.closing(sqlite3.connect(server.db)) as database:
            database.execute("VACUUM INTO ?", [str(folder / "whole.db")])
        server.start()
        export, shown = server.http.get(f"/api/v1/runs/{run}/export").content, answers(server, run)
    lines = "".join(json.dumps(each) + "\n" for each in session)
    (release / "export.json.gz").write_bytes(export)
    for name, data in (
        ("rankwatch.db", (folder / "whole.db").read_bytes()),
        ("session.jsonl", lines.encode()),
        ("answers.json", json.dumps(shown).encode()),
    ):
        (release / f"{name}.gz").write_bytes(gzip.compress(data, mtime=0))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        (made := Path(scratch) / "made").mkdir()
        record(made, Path(scratch))
        shutil.copytree(made, HERE / f"v{__version__}")
