"""What does the hook's thread cost a healthy job, and how long can it hold the GIL?

python -m benchmarks.hook.background [--seconds N]

Two gloo ranks take 100 steps a second and report to a real server. The cost is the thread's own CPU
clock. Beside it runs a thread that only sleeps and wakes as often, which shows the machine's share.
The thread gives up the GIL whenever it sleeps, so its CPU time between two sleeps bounds each hold.
"""

import argparse
import select
import statistics
import sys
import threading
import time

from benchmarks.hook import figures

GOAL_PERCENT, GOAL_HOLD_MS = 0.2, 5
RATE, WINDOW_S = 100, 4


def time_turns(taken_ms, quiet_ms):
    """Note the CPU time from each of the thread's sleeps to the next."""
    from rankwatch import startup
    from rankwatch.reporting import reporter
    from rankwatch.transport import websocket

    sleep, woke_at = websocket.wait_for, 0.0

    def timed(pauses_s):
        nonlocal woke_at
        for pause_s in pauses_s:
            turn_ms = (time.thread_time() - woke_at) * 1000
            (quiet_ms if startup._reporter._builder.is_quiet() else taken_ms).append(turn_ms)
            woke_at = time.thread_time()
            yield pause_s

    def wait_for(pauses_s, *sockets):
        return sleep(timed(pauses_s), *sockets)

    websocket.wait_for = reporter.wait_for = wait_for

    def stop():
        websocket.wait_for = reporter.wait_for = sleep

    return stop


def only_wake(stopped, percents):
    while not stopped.is_set():
        before_s, began = time.thread_time(), time.monotonic()
        for _ in range(10):
            select.select([], [], [], 0.1)
        percents.append((time.thread_time() - before_s) / (time.monotonic() - began) * 100)


def measure(seconds):
    import rankwatch
    from benchmarks.hook.training import Training

    turns_ms, quiet_ms, waking, stopped = [], [], [], threading.Event()
    stop_timing = time_turns(turns_ms, quiet_ms)
    rankwatch.watch()
    job = Training()
    job.rate = RATE
    job.run(RATE)
    starting_ms = turns_ms.copy()
    turns_ms.clear()
    job.run(RATE * seconds // 2)
    stop_timing()

    threading.Thread(target=only_wake, args=(stopped, waking)).start()
    used = [us / 1e4 for us in job.background(max(1, seconds // WINDOW_S), WINDOW_S)]
    stopped.set()
    figures.hand_in(
        used=used, waking=waking, training=turns_ms, starting=starting_ms, quiet=quiet_ms
    )
    job.end()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=int, default=16)
    flags = vars(parser.parse_args())
    with (
        figures.real_server() as server,
        figures.start(__file__, 2, server.url, server.log.parent, flags) as job,
    ):
        ranks = figures.collect(job)
        if server.wait_for_run(job)["state"] not in ("running", "finished"):
            sys.exit(f"The job was not healthy: {server.alerts(job)}")
    used, waking = figures.pooled(ranks, "used"), figures.pooled(ranks, "waking")
    print(f"Share of a core: mean (range of {WINDOW_S} s windows)")
    figures.show("the hook's thread", figures.mean_with_range(used), "%", GOAL_PERCENT, 3)
    figures.show("a thread that only wakes", figures.mean_with_range(waking), "%", digits=3)
    print(
        "CPU time between two sleeps, which bounds a hold of the GIL: longest (median to longest)"
    )
    for name, what, goal in (
        ("training", "while training", GOAL_HOLD_MS),
        ("starting", "while starting and connecting", GOAL_HOLD_MS),
        ("quiet", "apart: gathering evidence in a pause of the start-up", None),
    ):
        if taken_ms := figures.pooled(ranks, name):
            figure = max(taken_ms), statistics.median(taken_ms), max(taken_ms)
            figures.show(what, figure, "ms", goal, 2)


if __name__ == "__main__":
    measure(**figures.given()) if figures.given() else main()
