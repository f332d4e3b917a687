"""The report interval, on an injected clock."""

import pytest

from rankwatch_server.ingest.pacing import Pace

ROUND_S = 0.25


class Story:
    def __init__(self):
        self.pace, self.now = Pace(1.0, 5000), 1000.0

    def go_on(self, seconds, ranks, cost_s=0.0, late_s=0.0):
        """Each report costs ``cost_s`` of CPU. Gives the intervals, in the order of their use."""
        seen = []
        for _ in range(round(seconds / ROUND_S)):
            self.now += ROUND_S
            share = min(1.0, cost_s * ranks / self.pace.interval_s)
            seen.append(self.pace.update(ranks, share * ROUND_S, late_s, self.now))
        return [each for index, each in enumerate(seen) if seen[index - 1 : index] != [each]]


@pytest.mark.parametrize(("ranks", "interval_s"), [(8, 1), (4096, 1), (16_384, 4), (10**5, 10)])
def test_the_number_of_ranks_sets_the_interval_at_once(ranks, interval_s):
    assert Story().go_on(120, ranks, cost_s=50e-6) == [interval_s]


def test_a_slow_machine_lengthens_it_until_it_keeps_up_and_stays_there():
    assert Story().go_on(600, 4096, cost_s=500e-6) == [1, 2, 4]


def test_it_shortens_again_when_the_load_has_gone():
    story = Story()
    story.go_on(60, 4096, late_s=0.5)
    assert story.pace.interval_s > 2
    assert story.go_on(180, 4096, cost_s=50e-6)[-1] == 1
    story.go_on(10, 16_384)
    assert story.go_on(60, 8) == [4, 1]


def test_a_burst_of_evidence_changes_nothing():
    story = Story()
    story.go_on(30, 4096, cost_s=50e-6)
    assert story.go_on(3, 4096, cost_s=1.0, late_s=1.0) + story.go_on(30, 4096) == [1, 1]


def test_a_starved_server_does_not_slow_a_small_job():
    assert Story().go_on(120, 8, late_s=1.0) == [1]
