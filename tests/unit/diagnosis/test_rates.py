"""The rate, and what is projected from it, come from the training loop's own steps."""

import pytest

from tests.support.simulation import Timeline


def validation(rank):
    for _ in rank.loader(600, line=11, role="evaluation"):
        yield rank.spend("evaluation", 0.025)


def own_checkpoint(rank):
    yield rank.spend("checkpoints", 8)


def a_peers_checkpoint(rank):
    yield rank.compute(8 * (rank.number == 1))


@pytest.mark.parametrize(
    ("pause", "pause_s"), [(validation, 15), (own_checkpoint, 8), (a_peers_checkpoint, 8)]
)
def test_a_pause_changes_neither_the_rate_nor_the_end_of_the_epoch(pause, pause_s):
    def script(rank):
        for index in rank.loader(200):
            yield rank.compute(0.2)
            yield rank.collective()
            rank.step()
            yield from pause(rank) if index == 49 else ()

    timeline = Timeline(script, 2, step_s=0.2)
    for after_s in range(2, 14):
        run = timeline.until(10 + pause_s + after_s).run.summary(timeline.job.now)
        left_s = run.epoch_ends_at.timestamp() - timeline.job.now
        assert (run.steps_per_s, left_s) == pytest.approx((5, 30 - after_s), rel=0.08), after_s


def test_waiting_for_data_is_part_of_the_rate():
    def script(rank):
        for index in rank.loader(2000):
            yield rank.load(4 * (index % 40 == 39))
            yield rank.compute(0.1)
            rank.step()

    timeline = Timeline(script, 1, step_s=0.1).until(60)
    assert timeline.run.summary(timeline.job.now).steps_per_s == pytest.approx(5.5, rel=0.25)


def test_under_accumulation_the_ceiling_stands_still():
    def script(rank):
        for index in rank.loader(100):
            yield rank.compute(0.175)
            if index % 4 == 3:
                rank.step()
                rank.passes[-1].stepped = rank.passes[-1].stepped or (rank.steps, index + 1, 4)

    timeline, ceilings = Timeline(script, 1, step_s=0.7), set()
    for second in range(3, 17):
        (loader,) = timeline.until(second).run.detail(timeline.job.now).picture.loaders
        ceilings.add(loader.ceiling["steps"])
    assert ceilings == {25}
