"""A server under load answers late and asks for fewer reports."""

import itertools

from rankwatch.protocol import SLOT_S
from rankwatch.reporting import sampler as sampling
from rankwatch.reporting.reporter import MAX_INTERVAL_S
from tests.e2e.hook.cues import SCRIPTS, cue, noted
from tests.e2e.hook.listening import Listener
from tests.support.job import Job
from tests.support.processes import wait_until

EVENTFUL = SCRIPTS / "eventful.py"


def test_a_slow_handshake_is_waited_for_in_silence(tmp_path):
    with Listener() as listener:
        listener.answering.clear()
        with Job(EVENTFUL, 1, listener.url, tmp_path) as job:
            wait_until(lambda: listener.handshakes, "a handshake")
            steps = noted(job, "steps")
            wait_until(lambda: noted(job, "steps") > steps + 100, "four timeouts of connecting")
            listener.answering.set()
            listener.next_report(lambda report: report["steps"] > steps + 100)
            assert (listener.handshakes, job.output()) == (1, "")


def test_a_job_that_ends_during_the_handshake_is_not_told_to_start_a_server(tmp_path):
    with Listener() as listener:
        listener.answering.clear()
        with Job(SCRIPTS / "counting.py", 1, listener.url, tmp_path) as job:
            wait_until(lambda: listener.handshakes, "a handshake")
            cue(job, "stop")
            assert job.wait() == [0]
    (line,) = job.output().splitlines()
    assert "may only be busy" in line
    assert "rankwatch serve" not in line


def test_news_does_not_wait_for_the_interval(tmp_path):
    def is_doing(doing, busy):
        wanted = {"doing": doing, "busy": busy}
        return lambda report: wanted.items() <= ({"busy": True} | report["activity"]).items()

    with Listener(interval_s=1e6) as listener, Job(EVENTFUL, 1, listener.url, tmp_path) as job:
        listener.next_report(lambda report: True)
        listener.reply(want="stacks")
        listener.next_report(lambda report: "stacks" in report)

        cue(job, "first pass")
        listener.next_report(lambda report: "passes" in report)
        listener.next_report(lambda report: report["passes"][0].get("position", 0) > 10)

        cue(job, "work")
        listener.next_report(lambda r: "evidence" in r and r["activity"].get("busy", True))
        cue(job, "sleep")
        asleep = listener.next_report(is_doing("polling", busy=False))

        cue(job, "resume")
        listener.next_report(lambda report: report["steps"] > asleep["steps"])
        cue(job, "sleep again")
        listener.next_report(is_doing("polling", busy=False))

        cue(job, "fail")
        assert listener.next_report(lambda r: "error" in r)["error"]["message"] == "a bad shard"


def test_no_slot_is_lost_at_the_longest_interval(monkeypatch):
    now = 1000.0
    monkeypatch.setattr(sampling, "time", type("Clock", (), {"monotonic": lambda: now}))
    sampler, pulses = sampling.Sampler(), []
    sampler.align(5.0, now + 5.0)
    for _ in range(5):
        report_at = now + MAX_INTERVAL_S + 2 * SLOT_S
        while now < report_at:
            now = sampler.due_at
            sampler.read()
        pulses.append(sampler.take())
    for earlier, later in itertools.pairwise(pulses):
        assert earlier.slot + len(earlier.steps) == later.slot


def test_readings_carry_the_doubt_that_a_slow_round_trip_leaves(monkeypatch):
    now = 1000.0
    monkeypatch.setattr(sampling, "time", type("Clock", (), {"monotonic": lambda: now}))
    sampler, doubts = sampling.Sampler(), []
    # The true offset is 5 s. The first message waits 50 ms at the server, and the second 2 ms.
    for told_s in (5.05, 5.002, None):
        if told_s:
            sampler.align(told_s, now + 5.0 - 0.001)
        now += 1.0
        sampler.read()
        doubts.append(sampler.take().doubt_s)
    assert doubts == [0.051, 0.051, 0.003]
