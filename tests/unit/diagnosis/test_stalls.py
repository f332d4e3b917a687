import pytest

from tests.support.simulation import Timeline
from tests.support.simulation.scripts import train, with_fault


def test_a_stall_warns_escalates_resolves_and_returns_as_a_new_alert():
    def script(rank):
        stalls = {(1, 20): lambda r: r.idle(seconds=70), (1, 200): lambda r: r.idle(line=78)}
        yield from train(rank, 1000, at=stalls)

    timeline = Timeline(script)
    assert timeline.until(10).events == []
    assert timeline.run.verdict.quiet

    stall = timeline.until(13).finding
    assert (
        stall.summary
        == "Rank 1 is blocked on a lock or queue; ranks 0,2 wait for it in all_reduce."
    )
    assert (stall.severity, stall.location.line) == ("warning", 77)
    assert timeline.until(65).finding.severity == "critical"
    assert timeline.until(78).firing == []

    timeline.until(100)
    assert [event[1] for event in timeline.events] == ["fired", "escalated", "resolved", "fired"]
    assert len({alert.id for alert in timeline.run.book.alerts}) == 2


def test_the_blame_follows_a_chain_through_groups():
    def script(rank):
        pairs = [rank.group(m, f"pair{m[0]}") for m in ([0, 1], [2, 3])]
        columns = [rank.group(m, f"column{m[0]}") for m in ([0, 2], [1, 3])]
        if rank.number == 3:
            yield rank.idle("loader")
        yield rank.collective(group=pairs[rank.number // 2])
        yield rank.collective(group=columns[rank.number % 2])

    stall = Timeline(script, 4).until(13).finding
    assert (stall.culprits, stall.waiting) == ([3], [0, 1, 2])
    assert "rank 0 waits for rank 2 in all_reduce on group column0" in stall.why


def test_a_silent_rank_is_stalled_and_not_gone():
    stall = Timeline(with_fault(2, lambda rank: rank.freeze())).until(14).finding
    assert (stall.kind, stall.culprits) == ("rank_stalled", [2])
    assert "py-spy dump --native --pid 1002" in stall.next


def test_thresholds_grow_with_the_step():
    def script(rank):
        yield from train(rank, 100, step_s=8, at={(0, 2): lambda r: r.idle()})

    timeline = Timeline(script, step_s=8)
    assert timeline.until(38).events == []
    assert timeline.until(45).fired == [("rank_stalled", [0])]


def test_thresholds_are_settings():
    timeline = Timeline(with_fault(0, lambda rank: rank.idle()), settings={"stall_s": 3})
    assert timeline.until(6).fired == [("rank_stalled", [0])]


def test_a_declared_wait_is_quiet_for_as_long_as_was_declared():
    def upload(rank):
        rank.declare("upload", expect_s=30)
        return rank.idle("io")

    timeline = Timeline(with_fault(0, upload))
    assert timeline.until(30).events == []
    assert "Phase upload was expected to take 30 s" in timeline.until(34).finding.why


def test_the_timeout_does_not_move_the_blame():
    timeline = Timeline(with_fault(1, lambda rank: rank.idle()), timeout_s=30).until(35)
    timeline.job.ranks[1].killed = True
    timeline.until(45)
    assert timeline.fired == [("rank_stalled", [1])]
    assert (timeline.run.verdict.state, timeline.finding.severity) == ("failed", "critical")


def test_a_busy_rank_is_only_named_when_the_timeout_nears():
    timeline = Timeline(with_fault(0, lambda rank: rank.compute(500, "evaluate")), timeout_s=100)
    assert timeline.until(50).events == []
    assert timeline.run.verdict.status == "Ranks 1-2 wait for rank 0, busy in evaluate."
    near = timeline.until(54).finding
    assert (near.kind, near.severity, near.culprits) == ("timeout_near", "warning", [0])
    assert timeline.until(93).finding.severity == "critical"


def test_an_operation_that_all_have_entered_blames_the_network():
    timeline = Timeline(lambda rank: train(rank, 1000)).until(2)
    timeline.job.network_is_down = True
    stall = timeline.until(15).finding
    assert (stall.kind, stall.culprits, stall.waiting) == ("comm_stalled", [], [0, 1, 2])
    assert "torch 2.13.0 on ranks 0-2" in stall.why


@pytest.mark.parametrize("seed", range(8))
def test_a_late_report_of_a_wait_that_is_over_blames_no_network(seed):
    script = with_fault(0, lambda rank: rank.compute(15 + seed / 8))
    assert Timeline(script, delay_s=1.5, seed=seed).until(20).events == []


def test_a_rank_without_a_hook_is_never_blamed():
    timeline = Timeline(with_fault(0, lambda rank: rank.idle()), unhooked=[0], timeout_s=100)
    assert timeline.until(45).events == []
    assert timeline.run.verdict.quiet
    assert timeline.run.verdict.status.endswith("and rank 0 is not observed.")
    unsure = timeline.until(55).finding
    assert (unsure.kind, unsure.culprits) == ("timeout_near", [])
    assert "is not known" in unsure.why


def test_ranks_that_all_idle_in_their_loop_are_named_together():
    def script(rank):
        yield from train(rank, 100, at={(rank.number, 20): lambda r: r.idle("loader")})

    stall = Timeline(script).until(14).finding
    assert stall.summary.startswith("Every rank is idle outside any collective")
    assert stall.timeout_at is None


@pytest.mark.parametrize(("late_s", "fired"), [(15, []), (100, [("never_joined", [3])])])
def test_start_up_waits_for_a_missing_rank(late_s, fired):
    def script(rank):
        yield rank.idle(seconds=late_s if rank.number == 3 else 0)
        yield rank.join_group()
        yield from train(rank, 1000)

    assert Timeline(script, 4, unhooked=[3]).until(25).fired == fired
