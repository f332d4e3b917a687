"""However large the job, a rank's evidence and its account of a group stay small."""

import gzip
import json

from hypothesis import given, settings
from hypothesis import strategies as st

from rankwatch.flight_recorder import parse
from rankwatch.protocol import Evidence, Frame, Op, Stack
from rankwatch.reporting import size_limits
from rankwatch.transport.encoding import compact, encode, spans
from tests.e2e.hook.cues import SCRIPTS, cue, line_of, seen
from tests.e2e.hook.listening import Listener
from tests.support.job import Job

LIMIT_BYTES = 16_000
SEEDED = settings(max_examples=40, derandomize=True, deadline=None, database=None)

texts = st.builds(str.__mul__, st.sampled_from('x"\1ß𠮷'), st.sampled_from([1, 30, 300]))
frames = st.builds(Frame, texts, st.just(7), texts, texts, st.booleans())


def test_a_sprawling_job_sends_16_kb_that_still_say_where_it_is(tmp_path):
    with Listener() as listener, Job(SCRIPTS / "sprawling.py", 1, listener.url, tmp_path):
        listener.next_report(lambda report: report.get("lanes", {}).get("manual") == 21)
        listener.reply(want="evidence")
        report = listener.next_report(lambda report: "evidence" in report)

    for each in listener.reports:
        costly = {key: each[key] for key in ("evidence", "stacks") if key in each}
        assert len(json.dumps(costly, separators=(",", ":"))) <= LIMIT_BYTES
    assert [op["channel"] for op in report["evidence"]["pending"]] == ["manual"]
    lines = [frame["line"] for frame in report["stacks"][0]["frames"]]
    assert line_of("sprawling.py", 'pause("never")') in lines


def test_a_new_loader_and_group_at_every_step_make_nothing_grow(server, launch):
    job, sizes = launch(SCRIPTS / "prolific.py", 1), []
    for step in (300, 600):
        rank = seen(server, job, steps=step, position=step)
        exported = server.http.get(f"/api/v1/runs/{server.runs(job)[0]['id']}/export").content
        run = json.loads(gzip.decompress(exported))["run"]
        facts = run["ranks"][0]["facts"]
        assert len(facts["passes"]) <= 48
        assert max(len(each.get("rhythms", ())) for each in facts["passes"].values()) <= 64
        sizes.append((len(run["groups"]), len(facts["report"]["lanes"])))
        cue(job, f"after {step}")
    assert sizes == [(64, 64)] * 2
    assert (rank["gaps"], server.alerts(job), job.wait(), job.output()) == ([], [], [0], "")


@SEEDED
@given(frames, frames, texts, st.integers(1, 60), st.integers(0, 600), st.integers(1, 20))
def test_the_awaited_operation_and_the_innermost_line_outlive_any_cut(
    outer, inner, name, waiting, channels, threads
):
    issued = {f"group/0>1#{tag}": 10**9 for tag in range(waiting + channels)}
    shapes = [[10**6] * parse.MAX_DIMENSIONS] * parse.MAX_SHAPES
    ops = [
        Op("group", channel, 10**9, name, "pending", shapes=shapes, site=inner)
        for channel in list(issued)[:waiting]
    ]
    ops[-1].awaited, inner.line = True, 8
    evidence = size_limits.fit_evidence(parse.summarise(ops, issued))
    stacks = size_limits.fit_stacks([Stack(name[:80], [*[outer] * 39, inner])] * threads)

    assert len(encode({"evidence": evidence, "stacks": stacks})) <= LIMIT_BYTES
    assert [op.site.line for op in evidence.pending if op.awaited] == [8]
    assert stacks[0].frames[-1].line == 8
    unfinished = {op.channel for op in ops}
    assert unfinished & set(evidence.issued) == {op.channel for op in evidence.pending}


@SEEDED
@given(
    st.lists(st.integers(0, 9), unique=True)
    | st.builds(range, st.integers(0, 9), st.integers(0, 16_384), st.integers(1, 9)).map(list)
)
def test_compacting_a_group_changes_neither_its_order_nor_its_name(ranks):
    assert list(compact(ranks)) == ranks
    assert spans(compact(ranks)) == spans(ranks)


def test_a_rank_of_a_very_large_job_sends_only_its_last_few_operations():
    def numbers(world_size):
        evidence = Evidence(recent=[Op("g", "g", number, "barrier") for number in range(32)])
        return [op.number for op in size_limits.fit_evidence(evidence, world_size).recent]

    assert (numbers(4096), numbers(16_384)) == (list(range(32)), list(range(24, 32)))


def test_an_evenly_spaced_group_is_kept_as_a_range():
    assert compact(list(range(3, 16_384, 8))) == range(3, 16_384, 8)
