"""Real gloo jobs against a real server. The accuracy benchmark also times them."""

import pytest

from tests.support.cases import all_cases, run_case


@pytest.mark.parametrize("name", all_cases())
def test_the_verdict_is_right(name, server, tmp_path):
    outcome = run_case(name, server, tmp_path)
    assert outcome.problems == [], outcome.output
