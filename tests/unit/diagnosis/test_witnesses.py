"""What the verdict makes of what a witness has seen."""

import pytest

from rankwatch.protocol import Sighting, Usage
from tests.support.simulation import Timeline
from tests.support.simulation.scripts import with_fault
from tests.support.simulation.timeline import START


def frozen():
    return Timeline(with_fault(1, lambda rank: rank.freeze())).until(5)


def killed(usage=None):
    timeline = Timeline(with_fault(1, lambda rank: rank.die(), batch=60))
    timeline.job.ranks[1].usage = usage
    return timeline.until(3.5)


@pytest.mark.parametrize(
    ("state", "more", "cause", "words"),
    [
        ("stopped", {}, "stopped", "kill -CONT 1001"),
        ("kernel", {"kernel_wait": "nfs_wait_on_request"}, "io", "nfs_wait_on_request"),
        ("asleep", {"holds_gil": True}, "holds_gil", "uses no CPU"),
    ],
)
def test_a_silent_rank_that_cannot_run_gets_its_cause_and_its_line(state, more, cause, words):
    stall = frozen().watch_until(20, 1, state, 88, **more).finding
    assert (stall.kind, stall.culprits, stall.cause) == ("rank_stalled", [1], cause)
    assert stall.location.line == 88
    assert words in stall.why + stall.next


@pytest.mark.parametrize("state", ["working", "spinning"])
def test_a_silent_rank_that_computes_is_busy_until_a_minute_has_passed(state):
    timeline = frozen().watch_until(55, 1, state, 88, holds_gil=True)
    status = timeline.run.verdict.status
    assert timeline.fired == []
    assert "train.py:88" in status
    assert "silent" not in status

    stall = timeline.watch_until(65, 1, state, 88, holds_gil=True).finding
    assert (stall.cause, stall.severity, stall.location.line) == ("holds_gil", "warning", 88)


def test_a_sighting_excuses_a_rank_only_while_it_is_fresh():
    timeline = frozen().see(1, "working", 88).until(18)
    assert timeline.fired == []
    assert timeline.until(25).finding.cause is None


def test_a_witness_that_cannot_look_says_why():
    stall = frozen().watch_until(20, 1, "unseen", obstacle="it runs in another container").finding
    assert stall.cause is None
    assert "No witness could look: it runs in another container." in stall.why


def test_a_sighting_of_another_process_is_ignored():
    timeline = frozen()
    timeline.run.take_sighting(Sighting(1, "someone-else", "working"), START + 5)
    assert timeline.until(18).finding.culprits == [1]


@pytest.mark.parametrize(
    ("more", "cause", "summary"),
    [
        ({"signal": "SIGSEGV", "line": 88}, "crashed", "crashed with SIGSEGV at train.py:88"),
        ({"signal": "SIGKILL", "out_of_memory": True}, "out_of_memory", "for lack of memory"),
        ({"signal": "SIGKILL"}, "killed", "was killed by SIGKILL"),
        ({"signal": "SIGABRT", "crashed_in_transport": True}, "sizes_differ", "sizes differ"),
    ],
)
def test_a_death_with_proof_is_no_guess(more, cause, summary):
    death = killed().see(1, "dead", **more).until(10).finding
    assert (death.kind, death.culprits, death.cause) == ("rank_gone", [1], cause)
    assert summary in death.summary
    assert "probably" not in death.summary + death.why


def test_a_death_without_proof_stays_a_guess():
    assert "was probably killed" in killed().until(10).finding.summary
    death = killed(Usage(900, 0, 990, 1000)).see(1, "dead", signal="SIGKILL").until(10).finding
    assert death.cause == "killed"
    assert "probably for memory" in death.summary


def test_a_late_witness_completes_the_alert_that_has_fired():
    timeline = killed().until(8)
    assert timeline.finding.cause is None
    assert timeline.see(1, "dead", 88, signal="SIGBUS").until(10).finding.cause == "crashed"
    assert len(timeline.fired) == 1


def test_what_a_witness_saw_outlasts_a_restart():
    timeline = killed(Usage(900, 0, 990, 1000)).see(1, "dead", 88, signal="SIGSEGV").until(10)
    facts = timeline.restart().run.snapshot.ranks[1]
    assert (facts.sighting.signal, facts.where.line, facts.usage.used) == ("SIGSEGV", 88, 990)
