"""Three servers on one database, behind the nginx configuration that ships."""

import contextlib
import re
import signal
from pathlib import Path

import psycopg

from tests.e2e.notifying.incident import QUICK, metric
from tests.e2e.notifying.receivers import Receiver
from tests.support import processes
from tests.support.nginx import nginx
from tests.support.server import Server

CONFIGURATION = Path(__file__).parents[3] / "deploy" / "nginx.conf"


class Cluster:
    def __init__(self, folder, db):
        self._folder, self.hook = folder, Receiver()
        #: Never started: it only asks nginx what one would ask a server.
        self.front = Server(folder)
        self.url = self.front.url
        self.servers = []
        for number in range(3):
            (own := folder / f"server{number}").mkdir()
            self.servers.append(Server(own, *QUICK, "--webhook", self.hook.url, db=db))
        self._frozen = None

    @contextlib.contextmanager
    def running(self):
        with contextlib.ExitStack() as stack:
            stack.enter_context(self.hook.running())
            stack.callback(self.front.http.close)
            for server in self.servers:  # all at once, on an empty database
                server.launch()
                stack.push(server)
            for server in self.servers:
                server.wait_until_up()
            yield self

    def behind_nginx(self):
        """A new one for each test, since it remembers which servers were down."""
        ports = (server.port for server in self.servers)
        text = CONFIGURATION.read_text().replace("listen 8642", f"listen {self.url[7:]}")
        text = re.sub(r"server \S+:8642", lambda _: f"server 127.0.0.1:{next(ports)}", text)
        return nginx(self._folder, text, self.front.port)

    @property
    def awake(self):
        return [s for s in self.servers if s.process.poll() is None and s is not self._frozen]

    def restart_the_dead(self):
        for server in self.servers:
            if server not in self.awake:
                server.start()

    @contextlib.contextmanager
    def frozen(self, server):
        self._frozen = server
        server.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            server.process.send_signal(signal.SIGCONT)
            self._frozen = None

    def judge_of(self, run, ranks, name="run_ranks_connected"):
        """Waits until one server alone has the run, with that many ranks connected."""

        def counts():
            found = {server: metric(server, name, run=run) for server in self.awake}
            return {server: count for server, count in found.items() if count is not None}

        def judge():
            found = counts()
            return next(iter(found)) if list(found.values()) == [ranks] else None

        return processes.wait_until(judge, lambda: f"one judge of {ranks} ranks, not {counts()}")

    def notices(self, run, count):
        """Waits for that many, and gives the event and the alert of each."""

        def taken():
            found = [each for each in self.hook.taken() if each["alert"]["run"] == run]
            return [(each["event"], each["alert"]["id"]) for each in found]

        processes.wait_until(lambda: len(taken()) >= count, taken)
        return taken()

    def wait_until_sent_is_stored(self):
        """A crash before that repeats the notice, as the manual says."""
        waiting = "SELECT 1 FROM notices WHERE state = 'waiting'"
        with psycopg.connect(self.servers[0].db, autocommit=True) as connection:
            processes.wait_until(lambda: not connection.execute(waiting).fetchall(), "sent notices")
