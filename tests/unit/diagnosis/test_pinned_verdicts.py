"""Each story's alerts, word for word and with their times, so that only intended changes show.

After such a change, run this with ``--pin`` and read the difference in ``pinned_verdicts.txt``.
"""

from pathlib import Path

from tests.support.simulation import Timeline
from tests.support.simulation.scripts import train, with_fault

PINNED = Path(__file__).with_name("pinned_verdicts.txt")


def short(*, sized):
    def script(rank):
        yield from train(rank, 100 if rank.number == 2 else 200, sized=sized)
        yield rank.barrier()

    return script


def every_step(pause):
    def script(rank):
        at = {(2, index): pause for index in range(40, 300)}
        yield from train(rank, 2000, at=at)

    return script


def skips(rank):
    for index in rank.loader(300):
        if (rank.number, index) != (1, 30):
            yield rank.compute(0.05)
            yield rank.collective()
    yield rank.barrier()


def cuts_the_network(rank):
    rank.job.network_is_down = True
    return rank.compute(0)


def crossed(rank):
    yield rank.recv((rank.number + 1) % 3)


def never_joins(rank):
    yield rank.join_group()


STORIES = {
    "a lock": (with_fault(1, lambda rank: rank.idle()), {}),
    "a lock until the timeout": (with_fault(1, lambda rank: rank.idle()), {"timeout_s": 30}),
    "a loader that recovers": (with_fault(1, lambda rank: rank.idle("loader", 15)), {}),
    "a frozen rank": (with_fault(0, lambda rank: rank.freeze()), {}),
    "a kill": (with_fault(2, lambda rank: rank.die()), {}),
    "a kill that peers notice": (with_fault(2, lambda rank: rank.die()), {"peers_raise": True}),
    "an exception": (with_fault(0, lambda rank: rank.fail()), {"peers_raise": True}),
    "an extra broadcast": (with_fault(0, lambda rank: rank.collective("broadcast", line=99)), {}),
    "other sizes": (with_fault(1, lambda rank: rank.collective(shape=(7,))), {}),
    "crossed receives": (crossed, {}),
    "a short loader": (short(sized=True), {}),
    "a short stream": (short(sized=False), {}),
    "a skipped batch": (skips, {}),
    "a dead network": (with_fault(0, cuts_the_network), {}),
    "long work": (with_fault(0, lambda rank: rank.compute(28, "prepare")), {"timeout_s": 30}),
    "slow compute": (every_step(lambda rank: rank.compute(0.05)), {}),
    "slow data": (every_step(lambda rank: rank.load(0.05)), {}),
    "a rank that never joins": (
        lambda r: never_joins(r) if r.number else iter([r.idle()]),
        {"unhooked": [0]},
    ),
}


def told(name):
    script, options = STORIES[name]
    timeline = Timeline(script, **options).until(45)
    lines = [f"# {name}"]
    lines += [f"{at:.1f} s: {kind} {event} {ranks}" for at, event, kind, ranks in timeline.events]
    for alert in timeline.run.book.alerts:
        found = alert.finding
        line = found.location and found.location.line
        lines += [
            f"{found.severity}, line {line}: {found.summary}",
            f"  {found.why}",
            f"  {found.next}",
        ]
    return "\n".join([*lines, f"{timeline.run.verdict.state}: {timeline.run.verdict.status}\n"])


def test_the_verdicts_are_as_pinned(request):
    text = "\n".join(map(told, STORIES))
    if request.config.getoption("pin"):
        PINNED.write_text(text)
    assert text == PINNED.read_text()
