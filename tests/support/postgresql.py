"""Debian's PostgreSQL, on loopback with a folder of its own."""

import contextlib
import os
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg

from tests.support import processes


class Postgresql:
    def __enter__(self):
        found = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
        assert found, "PostgreSQL is not installed; `make test-integrations` does that"
        self._programs, self.port = found[-1], processes.free_port()
        # It will not run as root, and its own user cannot enter pytest's folders.
        self._user = "postgres" if os.getuid() == 0 else None
        self._folder = Path(tempfile.mkdtemp(prefix="rankwatch-postgresql-"))
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "--auth=trust", "--username=rankwatch", "--no-sync", "--encoding=UTF8")
        self._start()
        return self

    def __exit__(self, *_):
        self._run("pg_ctl", "stop", "--mode=immediate")
        shutil.rmtree(self._folder)

    @contextlib.contextmanager
    def down(self):
        self._run("pg_ctl", "stop", "--mode=fast")
        try:
            yield
        finally:
            self._start()

    def create(self):
        """Give the URL of a new database."""
        server, name = f"postgresql://rankwatch@127.0.0.1:{self.port}", f"t{uuid.uuid4().hex}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    def _start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self._folder} -F"
        self._run("pg_ctl", "start", "--wait", "--log=log", "-o", options)

    def _run(self, program, *arguments):
        command = [self._programs / program, "-D", "data", *arguments]
        subprocess.run(command, cwd=self._folder, user=self._user, check=True)
