from pathlib import Path

import rankwatch

SCRIPT = Path(__file__).parents[1] / "scenarios" / "even_costs.py"


def test_even_costs_one_collective_an_epoch_with_lengths_and_one_a_batch_without(launch):
    job = launch(SCRIPT, 3, env={"RANKWATCH_DISABLE": "1"})
    assert job.wait() == [0, 0, 0], job.output()
    assert job.output(0).splitlines() == [
        "sized: 5 batches, 1 collectives",
        "sized again: 5 batches, 1 collectives",
        "stream: 4 batches, 6 collectives",
        "mixed: 3 batches, 5 collectives",
        "empty: 0 batches, 1 collectives",
        "pair: 8 batches, 0 collectives",
    ]


def test_outside_a_distributed_job_even_changes_nothing():
    class Loader(list):
        sampler = "its own"

    evened = rankwatch.even(Loader([1, 2, 3]))
    assert (list(evened), len(evened), evened.sampler) == ([1, 2, 3], 3, "its own")
