"""Random groups and schedules, with reports that are delayed and interleaved at random."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.simulation import Timeline

FAULTS = {
    "stall": ("rank_stalled", lambda rank: rank.idle()),
    "freeze": ("rank_stalled", lambda rank: rank.freeze()),
    "kill": ("rank_gone", lambda rank: rank.die()),
    "raise": ("rank_gone", lambda rank: rank.fail()),
    "extra": ("collective_mismatch", lambda rank: rank.collective("broadcast", line=99)),
    "short": ("rank_exhausted", None),
}
BATCHES = 60
RECOVERS_S = 18

pytestmark = pytest.mark.loop


@st.composite
def jobs(draw):
    """A step visits some groups and pairs, in an order that all ranks share, and then the world."""
    world_size = draw(st.integers(3, 8))
    ranks = st.integers(0, world_size - 1)
    group = st.lists(ranks, min_size=2, unique=True).map(sorted)
    transfer = st.lists(ranks, min_size=2, max_size=2, unique=True).map(tuple)
    return {
        "world_size": world_size,
        "schedule": draw(st.lists(group | transfer, max_size=5)),
        "delay_s": draw(st.sampled_from([0.0, 0.3, 1.5])),
        "peers_raise": draw(st.booleans()),
        "seed": draw(st.integers(0, 1000)),
        "settings": {"interval_s": draw(st.sampled_from([1, 4]))},
    }


def timeline_of(job, fault=None, culprit=None, batch=None, earlier=None):
    options = dict(job)
    schedule = options.pop("schedule")

    def script(rank):
        groups = [isinstance(e, list) and rank.group(e, str(i + 1)) for i, e in enumerate(schedule)]
        mine = rank.number == culprit
        for index in rank.loader(batch if mine and fault is None else BATCHES, sized=False):
            yield rank.compute(0.05)
            for entry, group in zip(schedule, groups, strict=True):
                if rank.number in entry and group:
                    yield rank.collective(group=group, line=31)
                elif rank.number in entry:
                    yield rank.send(entry[1]) if rank.number == entry[0] else rank.recv(entry[0])
            if (rank.number, index) == earlier:
                yield rank.idle("lock", RECOVERS_S, line=70)
            if mine and index == batch:
                yield fault(rank)
            yield rank.collective()
            rank.step()
        yield rank.barrier()

    return Timeline(script, **options)


def test_one_fault_is_blamed_on_its_rank_alone(examples):
    @examples(30, 400)
    @given(jobs(), st.sampled_from(sorted(FAULTS)), st.integers(1, 40), st.data())
    def check(job, name, batch, data):
        culprit = data.draw(st.integers(0, job["world_size"] - 1))
        kind, fault = FAULTS[name]
        timeline = timeline_of(job, fault, culprit, batch).until(25)
        assert [event[1:] for event in timeline.events if event[1] != "revised"] == [
            ("fired", kind, [culprit])
        ]
        assert all(event[3] == [culprit] for event in timeline.events)

    check()


def test_a_healthy_job_stays_silent(examples):
    @examples(12, 200)
    @given(jobs(), st.sampled_from([0, 3, 14]), st.data())
    def check(job, busy_s, data):
        worker = data.draw(st.integers(0, job["world_size"] - 1))
        timeline = timeline_of(job, lambda rank: rank.compute(busy_s), worker, 20).until(
            busy_s + 12
        )
        assert (timeline.events, timeline.run.verdict.state) == ([], "finished")

    check()


def test_a_stall_a_recovery_another_fault_and_a_cancellation(examples):
    @examples(12, 200)
    @given(
        jobs(), st.sampled_from(sorted(FAULTS)), st.sampled_from(["interrupt", "kill"]), st.data()
    )
    def check(job, name, cancel, data):
        first, second = (data.draw(st.integers(0, job["world_size"] - 1)) for _ in range(2))
        kind, fault = FAULTS[name]
        timeline = timeline_of(job, fault, second, 58, earlier=(first, 5)).until(RECOVERS_S + 28)
        kept = [
            (alert.finding.culprits, alert.finding.location) for alert in timeline.run.book.alerts
        ]
        alive = [rank.number for rank in timeline.job.ranks if not (rank.ending or rank.killed)]
        getattr(timeline, cancel)(*alive).until(RECOVERS_S + 45)

        assert timeline.fired == [("rank_stalled", [first]), (kind, [second])]
        stall, cause = timeline.run.book.alerts
        assert [(each.finding.culprits, each.finding.location) for each in (stall, cause)] == kept
        assert (stall.finding.location.line, stall.resolved_at is None) == (70, False)
        assert cause.resolved_at is None

    check()
