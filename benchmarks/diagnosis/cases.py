"""Jobs to judge. Each returns the kind of alert and the culprits that it must get."""

from dataclasses import replace

from benchmarks.diagnosis import layouts
from benchmarks.diagnosis.job import LENGTH, LOCK, STEP
from rankwatch.protocol import Activity, Ending, Error, Rhythm, Unsynced

CULPRIT = 5
EPOCHS = 12


def only(change, ranks=(CULPRIT,)):
    return lambda report: change(report) if report.rank in ranks else None


def healthy(job):
    job.advance(12)
    return None, []


def uneven_loaders(job):
    job.advance(4, only(lambda report: setattr(report.passes[0], "length", LENGTH - 100)))
    return "uneven_loaders", [CULPRIT]


def rank_exhausted(job):
    job.hang([CULPRIT], edit=only(_run_out))
    return "rank_exhausted", [CULPRIT]


def out_of_step(job):
    def skip(report):
        walk = report.passes[0]
        beats = [(1, 1, 100), (2, 1, 1), (1, 1, walk.finished - 102)]
        walk.rhythms = dict.fromkeys(walk.rhythms, Rhythm(walk.finished, walk.finished - 1, beats))

    job.advance(4, only(skip))
    return "out_of_step", [CULPRIT]


def collective_mismatch(job):
    def differ(report):
        report.evidence["pending"][0]["shapes"] = [[7]]

    job.hang(edit=only(differ), done=_in_the_last_call(job))
    return "collective_mismatch", [CULPRIT]


def rank_gone(job):
    job.hang([CULPRIT])
    job.lose([CULPRIT])
    job.now += 3
    return "rank_gone", [CULPRIT]


def rank_stalled(job):
    job.hang([CULPRIT])
    return "rank_stalled", [CULPRIT]


def comm_stalled(job):
    job.hang(done=_in_the_last_call(job))
    return "comm_stalled", []


def never_joined(job):
    def join(report):
        start = {"group": "start", "channel": "start", "number": 1, "name": "init_process_group"}
        pending = [start | {"state": "pending", "awaited": True, "age_s": 30.0}]
        report.evidence = {"pending": pending, "issued": {"start": 1}}
        report.steps = report.batches = 0
        report.lanes, report.passes, report.firsts = {}, [], []
        report.groups = [{"id": "start", "name": "world", "members": []}]
        return report.rank != CULPRIT

    job.hang(seconds=30, edit=join, done=_in_the_last_call(job))
    return "never_joined", [CULPRIT]


def timeout_near(job):
    def work(report):
        report.activity = Activity("unknown", True, 0.0, LOCK)

    job.hang([CULPRIT], seconds=400, edit=only(work))
    return "timeout_near", [CULPRIT]


def straggler(job):
    def lag(report):
        pulse = report.pulse
        late = [count - count % 2 for count in pulse.steps]
        pulse.lanes = dict.fromkeys(pulse.lanes, late)

    job.advance(16, only(lag))
    return "straggler", [CULPRIT]


def not_syncing(job):
    job.advance(4, lambda report: setattr(report, "unsynced", Unsynced(200, 20.0, "bypassed")))
    return "not_syncing", range(job.size)


def logging_ranks(job):
    """Healthy, with one more collective in every tenth step, so that the beat keeps changing."""

    def log(report):
        walk = report.passes[0]
        tens, rest = divmod(walk.finished, 10)
        beats = [(1, 1, 9), (1, 2, 1)] * 12 + [(1, 1, rest)] * (rest > 0)
        lane = job.steps[report.rank][-1].lane
        walk.rhythms[lane] = Rhythm(walk.finished, walk.finished + tens, beats)

    job.advance(4, log)
    return None, []


def all_lost(job):
    job.advance(4)
    job.lose(range(job.size))
    job.now += 3
    return None, []


def half_lost(job):
    half = range(job.size // 2, job.size)
    job.hang(half)
    job.lose(half)
    job.now += 3
    return "rank_gone", half


def half_silent(job):
    half = range(job.size // 2, job.size)
    job.hang(half, seconds=1)
    job.hang(half, edit=only(lambda _: False, half))
    return "rank_stalled", half


def half_stalled(job):
    half = range(job.size // 2, job.size)
    job.hang(half)
    return "rank_stalled", half


def half_exhausted(job):
    half = range(0, job.size, 2)
    job.hang(half, edit=only(_run_out, half))
    return "rank_exhausted", half


def all_failed(job):
    """One raised, and every other rank then failed in its collective."""

    def fail(report):
        cause = "own" if report.rank == CULPRIT else "peer"
        report.error, report.ending = Error("RuntimeError", "", cause, LOCK), Ending(1)

    job.hang([CULPRIT], edit=fail)
    return "rank_gone", [CULPRIT]


def all_timed_out(job):
    """Without the culprit's own exception, every rule before the stall has its turn."""

    def fail(report):
        if report.rank != CULPRIT:
            report.error, report.ending = Error("RuntimeError", "", "peer", LOCK), Ending(1)

    job.hang([CULPRIT], seconds=600, edit=fail)
    return "rank_stalled", [CULPRIT]


def on_devices(job):
    """As on NCCL, where a pending operation is only queued."""

    def queue(report):
        for op in report.evidence["recent"]:
            op["on_device"] = True

    job.hang([CULPRIT], edit=queue)
    return "rank_stalled", [CULPRIT]


def late_epoch(job):
    """Half of the ranks stall, and their finished passes show that none has run out of data."""

    def remember(report):
        (walk,) = report.passes
        report.passes = [replace(walk, number=n, epoch=n, rhythms={}) for n in range(EPOCHS)]
        for each in report.passes:
            each.start = dict.fromkeys(report.lanes, each.number - EPOCHS)
            each.state, each.position = "exhausted", LENGTH
        report.passes.append(replace(walk, number=EPOCHS, epoch=EPOCHS))

    half = range(job.size // 2, job.size)
    job.hang(half, edit=remember)
    return "rank_stalled", half


def all_lengths_differ(job):
    job.advance(4, lambda report: setattr(report.passes[0], "length", LENGTH + report.rank))
    return "uneven_loaders", [0]


def all_numbers_differ(job):
    """Each rank waits in its own collective of the one group, and so for all ranks before it."""

    def shift(report):
        evidence = report.evidence
        for op in evidence["recent"]:
            op["number"] += report.rank
        for counts in evidence["issued"], report.lanes:
            counts.update({key: count + report.rank for key, count in counts.items()})

    job.hang([0], edit=shift)
    return "rank_stalled", [0]


def deadlock(job):
    job.hang()
    return "collective_mismatch", range(job.size)


def _run_out(report):
    walk = report.passes[0]
    walk.length, walk.position, walk.state = None, STEP, "exhausted"


def _in_the_last_call(job):
    return [len(calls) - 1 for calls in job.steps]


_IN_BOTH_LAYOUTS = (
    healthy, logging_ranks, uneven_loaders, rank_exhausted, out_of_step, collective_mismatch,
    rank_gone, rank_stalled, comm_stalled, never_joined, timeout_near, straggler, not_syncing,
    all_lost, half_lost, half_silent, half_stalled, half_exhausted, all_failed, all_timed_out,
    on_devices, late_epoch, all_lengths_differ,
)  # fmt: skip
CASES = {
    f"{case.__name__}/{layout.__name__}": (case, layout)
    for case, layout in [
        *((c, each) for c in _IN_BOTH_LAYOUTS for each in (layouts.data_parallel, layouts.three_d)),
        (all_numbers_differ, layouts.data_parallel),
        (rank_stalled, layouts.ring),
        (deadlock, layouts.ring),
        (rank_stalled, layouts.scattered),
    ]
}
