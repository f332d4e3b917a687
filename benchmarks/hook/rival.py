"""How much CPU does the hook add to a rank, against TraceML?

python -m benchmarks.hook.rival [--rate STEPS_A_SECOND] [--seconds N]

Two jobs of two gloo ranks run at once, one under each monitor. What a monitor adds is the training
thread's CPU time, from alternating blocks with it on and off, plus that of its own threads while it
is on. "Off" leaves TraceML's patches in place and only omits ``trace_step``, which favours TraceML.

TraceML is installed in ``.venv/traceml`` on first use. It can listen on every interface, so all of
this runs in a new network namespace that has only loopback, or not at all.
"""

import argparse
import contextlib
import os
import socket
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

from benchmarks.hook import figures

GOAL = 1 / 20
TRACEML = "traceml-ai==0.5.0"
ENVIRONMENT = figures.ROOT / ".venv" / "traceml"
WINDOW_S = 4


def refuse_unless_isolated():
    interfaces = [name for _, name in socket.if_nameindex()]
    if interfaces != ["lo"]:
        sys.exit(f"TraceML may run only where loopback is the one interface, not in {interfaces}.")


def measure(monitor, rate, seconds, meeting):
    refuse_unless_isolated()
    if monitor == "rankwatch":
        import rankwatch

        rankwatch.watch()
    else:
        import traceml_ai

        traceml_ai.init(mode="auto")
    from benchmarks.hook.training import BLOCK_STEPS, Training, differences, hook_switch

    job = Training()

    def trace(on):
        job.around_step = (lambda: traceml_ai.trace_step(job.model)) if on else bare

    bare, switch = job.around_step, hook_switch() if monitor == "rankwatch" else trace
    switch(True)
    meet(job, Path(meeting), monitor)
    job.rate = rate
    job.run(rate)
    threads = [us / rate for us in job.background(max(1, seconds // 2 // WINDOW_S), WINDOW_S)]
    off, on = job.alternate(switch, (False, True), seconds * rate // (2 * BLOCK_STEPS))
    figures.hand_in(training=differences(on, off), threads=threads)
    job.end()


def meet(job, folder, monitor):
    """Step slowly until the other job has started too, so that both meet the same noise."""
    import torch

    (folder / f"{monitor}.ready").touch()
    while True:
        ready = torch.tensor(len(list(folder.glob("*.ready"))))
        torch.distributed.all_reduce(ready, torch.distributed.ReduceOp.MIN)
        if ready == 2:
            return
        job.run(1)
        time.sleep(0.1)


def install():
    stamp = ENVIRONMENT / "recipe"
    if not stamp.exists() or stamp.read_text() != TRACEML:
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", ENVIRONMENT], check=True)
        (packages,) = ENVIRONMENT.glob("lib/python*/site-packages")
        (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
        pip = [ENVIRONMENT / "bin" / "python", "-m", "pip"]
        subprocess.run([*pip, "install", "--quiet", TRACEML], check=True)
        stamp.write_text(TRACEML)


@contextlib.contextmanager
def under_traceml(folder, flags):
    from tests.support import processes

    refuse_unless_isolated()
    command = [ENVIRONMENT / "bin" / "traceml", "run", "--nproc-per-node", 2, __file__]
    env = os.environ | figures.variables(flags | {"monitor": "TraceML"})
    env |= {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    process = processes.start(command, folder / "traceml.log", env=env, cwd=folder)
    try:
        yield process
    finally:
        process.terminate()  # it ends its own children, which are in sessions of their own
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(20)
        processes.kill(process)


def compare(flags):
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    with figures.real_server() as server:
        folder = server.log.parent
        flags["meeting"] = str(folder)
        with (
            under_traceml(folder, flags) as traceml,
            figures.start(__file__, 2, server.url, folder, flags | {"monitor": "rankwatch"}) as job,
        ):
            while traceml.poll() is None and not any(job.exit_codes()):
                time.sleep(0.5)
            if any(job.exit_codes()) or len(figures.handed_in(folder)) < 2:
                sys.exit(job.output() + (folder / "traceml.log").read_text())
            found = {"rankwatch": figures.collect(job), "TraceML": figures.handed_in(folder)}

    print(f"CPU time added to a rank for each step, at {flags['rate']} steps a second")
    totals = []
    for monitor, ranks in found.items():
        training = figures.median_with_interval(figures.pooled(ranks, "training"))
        threads = figures.mean_with_range(figures.pooled(ranks, "threads"))
        figures.show(f"{monitor}, training thread: median (95% interval)", training, "us")
        figures.show(f"{monitor}, its own threads: mean (range)", threads, "us")
        totals.append([one + other for one, other in zip(training, threads, strict=True)])
    ours, theirs = totals
    ratio = ours[0] / theirs[0], ours[1] / theirs[2], ours[2] / theirs[1]
    figures.show("rankwatch / TraceML (from the ends of those)", ratio, "", GOAL, 3)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rate", type=int, default=100, help="steps a second")
    parser.add_argument("--seconds", type=int, default=24, help="of alternating blocks")
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    flags = vars(parser.parse_args())
    if flags.pop("isolated"):
        refuse_unless_isolated()
        return compare(flags)
    install()
    again = [sys.executable, "-m", __spec__.name, "--isolated", *sys.argv[1:]]
    try:
        os.execvp("unshare", ["unshare", "--map-root-user", "--net", *again])
    except OSError as error:
        sys.exit(f"TraceML may run only in a network namespace, which takes `unshare`: {error}")


if __name__ == "__main__":
    measure(**figures.given()) if figures.given() else main()
