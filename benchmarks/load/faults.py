"""Raises each kind of alert in turn in one large run, and times it against its deadline."""

import time

from tests.support.processes import wait_until

TIMEOUT_S = 20.0
#: In the order of the run. The deadline of ``timeout_near`` counts from half of the timeout.
DEADLINES_S = {
    "never_joined": 30, "uneven_loaders": 5, "straggler": 15, "not_syncing": 15,
    "rank_stalled": 15, "comm_stalled": 15, "timeout_near": 5, "collective_mismatch": 5,
    "rank_exhausted": 5, "out_of_step": 5, "rank_gone": 5,
}  # fmt: skip


def culprit(world_size, kind):
    return (world_size * 5 // 7 + list(DEADLINES_S).index(kind)) % world_size


def play(server, generator, job):
    """``job`` waits for one rank to join, and has a short loader. Yields (kind, seconds, right)."""
    script, size = job.script, job.script.world_size
    for kind in DEADLINES_S:
        rank, blamed, began = culprit(size, kind), None, time.time()
        if kind == "uneven_loaders":
            generator.join(job, [culprit(size, "never_joined")])
            wait_until(lambda: job.ranks_connected == size, "the last rank")
            began = time.time()
            script.start()
        elif kind in ("comm_stalled", "not_syncing"):
            began, blamed = script.begin(kind), list(range(size)) * (kind == "not_syncing")
        elif kind != "never_joined":
            script.timeout_s = TIMEOUT_S if kind == "timeout_near" else 1800.0
            began = script.begin(kind, rank) + TIMEOUT_S / 2 * (kind == "timeout_near")
        if kind == "rank_gone":
            time.sleep(max(0.0, began - time.time()))
            generator.kill(job, rank)
        alert = server.wait_for_alert(job, kind, state="firing")
        yield kind, time.time() - began, alert["culprits"] == ([rank] if blamed is None else blamed)
        script.recover()
        if kind not in ("never_joined", "uneven_loaders", "out_of_step", "rank_gone"):
            wait_until(
                lambda kind=kind: not server.alerts(job, kind=kind, state="firing"), "recovery"
            )
            time.sleep(2 * job.interval_s)  # each fault meets a server that has caught up
