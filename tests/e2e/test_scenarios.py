"""Real gloo jobs against a real server. The accuracy benchmark runs them all, and times them."""

import pytest

from tests.support.cases import run_case

CASES = [
    "pipeline_uneven_lengths",
    "one_batch_short",
    "stream_runs_dry",
    "transport_dies",
    "blocked_before_broadcast",
    "loader_worker_stuck",
    "frozen",
    "skipped_batch_then_hang",
    "validate_through_wrapper",
    "unpadded_gather",
    "receive_cycle",
    "raises_under_spawn",
    "raises_then_barrier_in_finally",
    "killed",
    "cancelled_by_ctrl_c",
    "rank_claimed_twice",
    "busy_past_half_the_timeout",
    "slow_data",
    "last_backward_under_no_sync",
    "healthy_epochs",
    "healthy_pipeline",
    "healthy_rank0_prepares",
    "healthy_even",
    "healthy_join",
]


@pytest.mark.parametrize("name", CASES)
def test_the_verdict_is_right(name, server, tmp_path):
    outcome = run_case(name, server, tmp_path)
    assert outcome.problems == [], outcome.output
