import pytest

from tests.support.simulation import Timeline

PARTS = "startup", "training", "data", "peers", "evaluation", "checkpoints", "hung"


def job(pause, batches=5000, startup_s=0.0):
    """``pause`` gives what a rank does before a batch, if anything."""

    def script(rank):
        yield rank.compute(startup_s)
        for index in rank.loader(batches):
            if action := pause(rank, index):
                yield action
            yield rank.compute(0.1)
            yield rank.collective()
            rank.step()

    return script


def summary(timeline):
    return timeline.run.summary(timeline.job.now)


def stall(rank, index):
    return (rank.number, index) == (1, 100) and rank.idle(seconds=80)


def alone(part):
    return lambda rank, index: (rank.number, index % 50) == (0, 25) and rank.spend(part, 5)


@pytest.mark.parametrize(
    ("script", "seconds", "advice"),
    [
        (job(lambda *_: None, 200, 10), {"startup": 10, "training": 20}, None),
        (job(lambda rank, _: rank.load(0.1), 200), {"data": 20, "training": 20}, "50% of each"),
        (
            job(lambda rank, _: rank.number == 1 and rank.compute(0.2), 100),
            {"peers": 10, "training": 20},
            "waits for rank 1",
        ),
        (
            job(lambda rank, _: rank.load(0.1), 50, 60),
            {"startup": 60, "data": 5, "training": 5},
            "of each step waits for data",
        ),
        (job(alone("checkpoints"), 200), {"checkpoints": 20, "training": 20}, "async_save"),
        (job(alone("evaluation"), 200), {"evaluation": 20, "training": 20}, "is evaluation"),
        (job(stall, 200), {"hung": 80, "training": 20}, None),
    ],
    ids=["startup", "data", "peers", "short trial", "checkpoints", "evaluation", "hung"],
)
def test_known_pauses_are_found_and_the_parts_make_the_whole(script, seconds, advice):
    whole = sum(seconds.values())
    run = summary(Timeline(script, 2, step_s=0.1).until(whole + 5))
    found = {part: getattr(run.time, f"{part}_s") for part in PARTS}
    assert found == pytest.approx(dict.fromkeys(PARTS, 0) | seconds, abs=0.02 * whole)
    assert sum(found.values()) == pytest.approx(
        (run.ended_at - run.started_at).total_seconds(), 0.01
    )
    assert advice in run.time.advice if advice else run.time.advice is None


def test_a_finished_run_keeps_the_rate_of_its_steps_across_a_restart():
    timeline = Timeline(job(alone("checkpoints"), 200), 2, step_s=0.1).until(15)
    run = summary(timeline.restart().reconnect(0, 1).until(45))
    assert (run.state, run.steps_per_s) == ("finished", pytest.approx(10, rel=0.05))
    assert run.time.checkpoints_s == pytest.approx(20, abs=1)


@pytest.mark.parametrize(("action", "cause"), [("load", "loader"), ("compute", "compute")])
def test_a_slowdown_of_all_ranks_takes_a_minute_says_what_grew_and_ends(action, cause):
    script = job(lambda rank, index: 300 <= index < 700 and getattr(rank, action)(0.1))
    timeline = Timeline(script, 2, step_s=0.1).until(100)
    assert 85 < timeline.events[0][0] < 100
    assert (timeline.finding.kind, timeline.finding.cause) == ("slowdown", cause)
    assert "slowed to 50% of its steady rate" in timeline.finding.summary
    assert [event[1] for event in timeline.until(125).events] == ["fired", "resolved"]


@pytest.mark.parametrize(
    ("pause", "kinds"),
    [
        (lambda rank, index: index >= 300 and rank.compute(0.025), []),
        (lambda rank, index: 300 <= index < 450 and rank.compute(0.2), []),
        (lambda rank, index: index >= 300 and index % 10 == 0 and rank.spend("evaluation", 2), []),
        (lambda rank, index: index >= 60 and rank.compute(0.1), []),
        (lambda rank, index: index >= 300 and rank.number and rank.compute(0.2), ["straggler"]),
    ],
    ids=["slight", "brief", "evaluation", "fast start", "straggler"],
)
def test_what_is_no_slowdown(pause, kinds):
    timeline = Timeline(job(pause), 2, step_s=0.1).until(110)
    assert [kind for kind, _ in timeline.fired] == kinds


def test_a_step_that_takes_more_batches_is_no_slowdown():
    def script(rank):
        for index in rank.loader(5000):
            yield rank.compute(0.1)
            if index < 300 or index % 3 == 0:
                yield rank.collective()
                rank.step()

    assert Timeline(script, 2, step_s=0.1).until(110).events == []
