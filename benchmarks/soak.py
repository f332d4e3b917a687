"""Does a server stay flat and quiet while runs come and go?

python -m benchmarks.soak [--minutes 30]

One simulated job of 256 ranks runs throughout. Every two seconds another begins, and lasts for 10
to 90 s. Most finish; some are cancelled, and some stall or lose a rank, which must be their only
alert. One real gloo job after another runs beside them, and a client reads as a dashboard does.
A failed run stays in memory for five minutes, so growth is counted from the tenth.
"""

import argparse
import contextlib
import itertools
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tests.support.cases import read_case
from tests.support.command import FRESH
from tests.support.generator import Generator
from tests.support.job import JOBS, Job
from tests.support.script import Script
from tests.support.server import Server

BEGIN_EVERY_S, REAL_EVERY_S = 2.0, 120.0
FATES = ("finished",) * 7 + ("cancelled", "rank_stalled", "rank_gone")
REAL_JOBS = ("healthy_epochs", "healthy_rank0_saves", "healthy_pipeline", "healthy_join")
#: For a fault to be named, before its job is killed.
VERDICT_S = 25.0
GOAL_MB_PER_HOUR = 20.0


class Soak:
    def __init__(self, server, generator):
        self._server, self._generator = server, generator
        self._chance, self._agenda = random.Random(0), []
        #: The kind and the culprit that each faulty job must be given.
        self.expected = {}
        self.jobs = [generator.launch(Script(256, length=10**7), "long")]

    def begin_one(self):
        chance, now = self._chance, time.time()
        script = Script(chance.choice([2, 8, 8, 16]), groups=False, bulky=True)
        job = self._generator.launch(script, f"job-{len(self.jobs)}")
        self.jobs.append(job)
        fate, at = chance.choice(FATES), now + chance.uniform(10, 90)
        if fate.startswith("rank"):
            self._agenda.append((at, lambda: self._spoil(job, fate)))
            at += VERDICT_S
        self._agenda.append((at, lambda: self._generator.end(job, cleanly=fate == "finished")))

    def _spoil(self, job, kind):
        self.expected[job.name] = kind, [1]
        at = job.script.begin(kind, 1)
        if kind == "rank_gone":
            self._agenda.append((at, lambda: self._generator.kill(job, 1)))

    def go_on(self):
        """False once every job but the long one has ended."""
        for entry in [entry for entry in self._agenda if entry[0] <= time.time()]:
            self._agenda.remove(entry)
            entry[1]()
        self._server.get("runs")
        if run := self._chance.choice(self.jobs).run:
            for route in ("", "ranks", "progress", "lateness"):
                self._server.http.get(f"/api/v1/runs/{run}/{route}")
        return bool(self._agenda)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=float, default=30)
    minutes = parser.parse_args().minutes
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        server = stack.enter_context(Server(folder, command=FRESH))
        soak = Soak(server, stack.enter_context(Generator(server.url)))
        process, began, readings = psutil.Process(server.process.pid), time.time(), []
        real = itertools.cycle(REAL_JOBS)
        for turn in range(int(60 * minutes / BEGIN_EVERY_S)):
            soak.begin_one()
            if turn % (REAL_EVERY_S / BEGIN_EVERY_S) == 0:
                script = JOBS / f"{next(real)}.py"
                stack.enter_context(Job(script, read_case(script)["ranks"], server.url, folder))
                print(f"minute {(time.time() - began) / 60:2.0f}: {_usage(process)}", flush=True)
            while time.time() < began + (turn + 1) * BEGIN_EVERY_S:
                soak.go_on()
                time.sleep(0.4)
            readings.append(((time.time() - began) / 3600, process.memory_info().rss / 1e6))
        while soak.go_on():
            time.sleep(0.4)
        alerts, log = server.get("alerts", limit=1000)["alerts"], server.log.read_text()
    sys.exit(_report(soak, alerts, readings[len(readings) // 3 :]) or "Traceback" in log)


def _usage(process):
    return f"{process.memory_info().rss / 1e6:.0f} MB, {process.num_fds()} files"


def _report(soak, alerts, readings):
    missed, false = dict(soak.expected), []
    for alert in alerts:
        if missed.get(alert["job"]) == (alert["kind"], alert["culprits"]):
            del missed[alert["job"]]
        else:
            false.append(f"{alert['job']}: {alert['summary']}")
    hours, megabytes = zip(*readings, strict=True)
    slope = statistics.linear_regression(hours, megabytes).slope
    print(f"{len(soak.jobs)} simulated runs, {len(soak.expected)} with a fault; missed: {missed}")
    print(f"false alerts: {false or 'none'}")
    print(
        f"memory over the last two thirds: {min(megabytes):.0f} to {max(megabytes):.0f} MB, "
        f"a trend of {slope:+.1f} MB an hour (goal {GOAL_MB_PER_HOUR:g})"
    )
    return bool(missed or false or slope > GOAL_MB_PER_HOUR)


if __name__ == "__main__":
    main()
