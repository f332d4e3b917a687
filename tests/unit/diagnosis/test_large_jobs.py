"""The benchmark's jobs, at a size at which the diagnosis takes its short cuts."""

import pytest

from benchmarks.diagnosis import cases, layouts
from benchmarks.diagnosis.job import Job

SIZE = 320


def judged(case, layout):
    job = Job(layout(SIZE))
    expected = case(job)
    job.run.judge(job.now)
    return job.run.verdict, expected


@pytest.mark.parametrize("name", cases.CASES)
def test_each_case_gets_its_verdict(name):
    verdict, (kind, culprits) = judged(*cases.CASES[name])
    found = [(finding.kind, finding.culprits) for finding in verdict.findings]
    assert found == ([(kind, list(culprits))] if kind else [])


def test_ranks_that_all_wait_apart_make_a_graph_that_is_linear_and_leads_to_the_culprit():
    verdict, _ = judged(cases.all_numbers_differ, layouts.data_parallel)
    waits = verdict.situation.graph.waits
    assert len(waits) == SIZE - 1
    assert sum(len(wait.missing) for wait in waits) < 4 * SIZE
    assert verdict.findings[0].waiting == list(range(1, SIZE))
