import pytest

from rankwatch.protocol import DataPrint, NotFinite, Unshuffled
from rankwatch.state.series import SeriesRecord
from tests.support.simulation import Timeline
from tests.support.simulation.scripts import train


def with_rates(rate_of, steps=400, step_s=0.05):
    def script(rank):
        rank.series = [record := SeriesRecord("rates", "world", "Net#1", 0)]
        for _ in rank.loader(steps):
            yield rank.compute(step_s)
            yield rank.collective()
            rank.step()
            record.marks.append((rank.steps, (rate_of(rank.number, rank.steps),)))

    return script


def told(timeline, field, *signs):
    for rank, sign in zip(timeline.job.ranks, signs, strict=False):
        rank.signs = {field: sign} if sign else {}
    return timeline


@pytest.mark.parametrize(("odd", "world_size"), [(0, 3), (2, 3), (5, 8)])
def test_the_rank_with_another_rate_is_named_with_the_step(odd, world_size):
    script = with_rates(lambda rank, step: 0.05 if rank == odd and step > 100 else 0.1)
    timeline = Timeline(script, world_size, delay_s=0.4).until(12)
    assert timeline.fired == [("replicas_differ", [odd])]
    assert timeline.finding.summary == (
        f"Rank {odd} steps with another learning rate than the rest, since step 101."
    )
    assert f"0.05 on rank {odd} and of 0.1 on" in timeline.finding.why


def test_two_ranks_that_differ_are_both_named():
    timeline = Timeline(with_rates(lambda rank, _: 0.1 * (1 + rank)), 2).until(8)
    assert timeline.finding.summary == (
        "Ranks 0-1 step with different learning rates, from the start."
    )


def test_a_fast_schedule_gives_the_steps_between_which_they_parted():
    script = with_rates(lambda rank, step: 1 / (step + (rank == 1 and step > 202)), 2000, 0.025)
    details = Timeline(script).until(12).finding.details
    assert details["agreed_step"] <= 202 < details["parted_step"] <= details["agreed_step"] + 8


@pytest.mark.parametrize("seed", range(3))
def test_a_shared_schedule_is_quiet_however_the_reports_cross(seed):
    script = with_rates(lambda _, step: 1 / step if step % 100 < 50 else 0.1, step_s=0.025)
    assert Timeline(script, 4, delay_s=1.5, seed=seed).until(15).events == []


def test_a_wrong_result_outlasts_its_cause_a_restart_and_the_run():
    script = with_rates(lambda rank, step: 0.05 if rank == 1 and 20 < step < 160 else 0.1)
    timeline = Timeline(script).until(10).restart().reconnect(0, 1, 2).until(30)
    assert [event[1] for event in timeline.events] == ["fired"]
    run = timeline.until(340).run.summary(timeline.job.now)
    assert (run.state, run.alert.kind) == ("finished", "replicas_differ")
    assert run.alert.state == "resolved"


def test_ranks_with_one_fingerprint_are_one_alert_however_they_arrive():
    timeline = Timeline(lambda rank: train(rank, 400), 4, delay_s=0.8).until(2)
    prints = [DataPrint("world", value, 3) for value in (7, 7, 9, 9)]
    assert told(timeline, "data_print", *prints).until(10).fired == [("same_data", [0, 1, 2, 3])]
    assert timeline.finding.summary == "Ranks 0-1 train on the same batches."
    assert "So do ranks 2-3." in timeline.finding.why


def test_ranks_that_do_not_average_together_may_share_batches():
    timeline = Timeline(lambda rank: train(rank, 400), 4).until(2)
    prints = [DataPrint(f"group{rank % 2}", rank // 2, 3) for rank in range(4)]
    assert told(timeline, "data_print", *prints).until(10).events == []


def test_an_unchanged_order_is_one_alert_for_all_ranks():
    timeline = Timeline(lambda rank: train(rank, 400), delay_s=0.8).until(2)
    told(timeline, "unshuffled", *[Unshuffled(0, 2)] * 3).until(10)
    assert [event[1:] for event in timeline.events] == [("fired", "same_order", [0, 1, 2])]


def test_the_first_loss_counts_and_not_the_first_report():
    timeline = Timeline(lambda rank: train(rank, 400)).until(2)
    told(timeline, "not_finite", NotFinite(42, "nan")).until(3)
    told(timeline, "not_finite", None, NotFinite(41, "inf", batch=9), NotFinite(42, "nan"))
    assert timeline.until(8).fired == [("not_finite", [1])]
    assert timeline.finding.summary == "The loss was infinite first on rank 1, in step 41."
    assert (timeline.finding.severity, timeline.run.verdict.state) == ("critical", "running")


def test_rates_that_follow_from_uneven_loaders_are_not_a_second_alert():
    def script(rank):
        length = 400 + 40 * rank.number
        rank.series = [record := SeriesRecord("rates", "world", "Net#1", 0)]
        for _ in rank.loader(length):
            yield rank.compute(0.05)
            yield rank.collective()
            rank.step()
            record.marks.append((rank.steps, (1 - rank.steps / length,)))

    assert Timeline(script, 2).until(12).fired == [("uneven_loaders", [0])]
