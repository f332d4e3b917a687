"""One simulated job, for the length of a ``with``.

with Crowd(server.url, 4096) as crowd:
    crowd.stall(2917)
"""

import contextlib

from tests.support.generator import Generator
from tests.support.processes import wait_until
from tests.support.script import Script

RANKS_PER_CONNECTION = 256


class Crowd:
    """The remaining options are those of ``Script``."""

    def __init__(self, url, world_size, *, job=None, token=None, host_prefix="node", **options):
        self.world_size, self.script = world_size, Script(world_size, **options)
        self._generator = Generator(url, token)
        self._job = self._generator.launch(
            self.script, job, per_connection=RANKS_PER_CONNECTION, host_prefix=host_prefix
        )
        self.name = self._job.name

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            stack.enter_context(self._generator)
            wait_until(lambda: self.run, f"the server to name the run of {self.name}")
            stack.pop_all()
        return self

    def __exit__(self, *_):
        self.kill()

    @property
    def run(self):
        return self._job.run

    @property
    def reports_sent(self):
        return self._job.reports_sent

    def kill(self):
        """Every rank goes at once, with no goodbye."""
        self._generator.__exit__()

    def stall(self, rank):
        """From the next step on, that rank sits on a lock and all others wait for it."""
        self.script.begin("rank_stalled", rank)

    def recover(self):
        self.script.recover()

    def shorten_timeout(self, timeout_s):
        self.script.set_timeout(timeout_s)
        self._generator.ask(self._job)
