from tests.support.simulation import Timeline
from tests.support.simulation.scripts import train


def uneven(lengths, sized=True):
    def script(rank):
        yield from train(rank, lengths[rank.number], sized=sized)
        yield rank.barrier()

    return script


def test_the_forecast_comes_first_and_gives_way_to_the_hang():
    timeline = Timeline(uneven([200, 200, 160])).until(2)
    forecast = timeline.finding
    assert forecast.summary.startswith("Rank 2 will run out of data in about ")
    assert forecast.why == (
        "The loop at train.py:10 communicates as it goes, and its loaders differ: rank 2 has 160 "
        "batches (Shard of 5120); ranks 0-1 have 200 batches (Shard of 6400). If this loop runs "
        "to its end, ranks 0-1 will hang at batch 161."
    )

    hang = timeline.until(15).finding
    assert hang.summary == (
        "Rank 2 ran out of data after 160 batches; ranks 0-1 wait for it in all_reduce."
    )
    assert (hang.severity, hang.waiting, hang.location.line) == ("critical", [0, 1], 40)
    assert abs(hang.timeout_at - forecast.expected_at - 600) < 3
    assert [event[1:3] for event in timeline.events] == [
        ("fired", "uneven_loaders"),
        ("resolved", "uneven_loaders"),
        ("fired", "rank_exhausted"),
    ]
    assert timeline.run.verdict.state == "blocked"


def test_a_stream_gets_no_forecast_but_its_end_is_named():
    assert Timeline(uneven([60, 40, 60], sized=False)).until(9).fired == [("rank_exhausted", [1])]


def test_only_the_first_to_end_are_blamed():
    timeline = Timeline(uneven([100, 120, 100, 140]), 4).until(12)
    assert timeline.fired == [("uneven_loaders", [0, 2]), ("rank_exhausted", [0, 2])]


def test_a_rank_that_exits_after_its_data_is_exhausted_and_not_gone():
    def script(rank):
        yield from train(rank, 30 + 10 * rank.number, sized=False)

    timeline = Timeline(script, peers_raise=True).until(10)
    assert timeline.fired == [("rank_exhausted", [0])]
    assert timeline.run.verdict.state == "failed"


def test_a_forecast_that_the_run_survives_is_not_repeated():
    def script(rank):
        for _ in range(3):
            for index in rank.loader(100 + rank.number):
                if index == 60:
                    break
                yield rank.compute(0.05)
                yield rank.collective()

    timeline = Timeline(script).until(20)
    assert [event[1] for event in timeline.events] == ["fired", "resolved"]
    assert timeline.run.verdict.state == "finished"


def test_lengths_are_compared_in_collectives_and_not_in_batches():
    def script(rank):
        every = 2 if rank.number else 1
        for index in rank.loader(100 * every):
            yield rank.compute(0.05 / every)
            if index % every == every - 1:
                yield rank.collective()

    assert Timeline(script).until(10).events == []


def test_a_last_batch_that_communicates_nothing_is_harmless():
    def script(rank):
        for index in rank.loader(120 + rank.number):
            yield rank.compute(0.025)
            if index % 4 == 3:
                yield rank.collective()

    assert Timeline(script).until(10).events == []


def test_join_silences_the_forecast():
    def script(rank):
        rank.joining = True
        yield from train(rank, 200 + rank.number)

    assert Timeline(script).until(6).events == []


def test_a_peers_next_epoch_is_another_pass():
    def script(rank):
        yield from train(rank, 20)
        if rank.number == 0:
            for _ in rank.loader(2, line=11):
                yield rank.compute(0.05)
            yield rank.compute(20, "save_checkpoint")
        for index in rank.loader(20):
            if index % 10 == 9:
                yield rank.collective()

    timeline = Timeline(script).until(15)
    assert timeline.run.verdict.status == "Ranks 1-2 wait for rank 0, busy in save_checkpoint."
    assert timeline.until(30).events == []


def skipping(rank):
    for index in rank.loader(200):
        if (rank.number, index) in ((1, 30), (1, 90)):
            continue
        yield rank.compute(0.05)
        yield rank.collective()
    yield rank.barrier()


def test_a_skipped_batch_is_named_at_once_and_the_first_one_is_kept():
    timeline = Timeline(skipping, 2).until(4.5)
    expected = (
        "Rank 1 skipped batch 31 of epoch 0, or its backward pass; the ranks are now out of step."
    )
    assert timeline.finding.summary == expected
    assert timeline.until(9).finding.summary == expected

    hang = timeline.until(20).finding
    assert timeline.fired == [("out_of_step", [1]), ("collective_mismatch", [1])]
    assert "The cause came earlier: rank 1 skipped batch 31" in hang.why


def test_a_batch_that_all_ranks_skip_is_no_fault():
    def script(rank):
        for index in rank.loader(200):
            yield rank.compute(0.025)
            if index % 37:
                yield rank.collective()

    assert Timeline(script).until(10).events == []
