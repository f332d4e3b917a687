"""Retries, repeats and wording, with a real database and receiver but alerts made by hand."""

import itertools
import time

import pydantic
import pytest

from rankwatch_server.notifying import outbox as outboxes
from rankwatch_server.notifying.messages import Message
from rankwatch_server.notifying.targets import Alertmanager, Slack, Webhook
from rankwatch_server.settings import Settings
from rankwatch_server.store.database import open_database
from rankwatch_server.store.writer import Writer
from tests.e2e.notifying.receivers import SECRET
from tests.support.processes import wait_until


def message(severity="warning", **more):
    alert = {
        "id": "a1", "job": "resnet", "run": "r1", "kind": "rank_stalled", "severity": severity,
        "state": "firing", "summary": "Rank 1 is idle.", "why": "A lock.", "next": "Look.",
        "location": None, "fired_at": time.time(), "resolved_at": None, "timeout_at": None,
        "stored": True, "culprit_ranks": "1", "waiting_ranks": "0", "culprits": [1], "waiting": [0],
    }  # fmt: skip
    return Message(url="http://127.0.0.1/?run=r1", run_state="failed", alert=alert | more)


def resolved():
    return message(state="resolved", resolved_at=time.time())


@pytest.fixture
def engine(tmp_path):
    engine = open_database(str(tmp_path / "rankwatch.db"))
    yield engine
    engine.dispose()


@pytest.fixture
def outbox_for(engine, monkeypatch):
    monkeypatch.setattr(outboxes, "FIRST_RETRY_S", 0.05)
    writer, started = Writer(engine), []
    writer.start()

    def start(kind, url, *more):
        started.append(outboxes.Outbox(kind(url, 1, "warning"), writer, *more))
        started[-1].start()
        return started[-1]

    yield start
    for outbox in started:
        outbox.stop()
        outbox.join(30)
    writer.close()


def gaps_s(hook):
    return [b.at - a.at for a, b in itertools.pairwise(hook.requests)]


def test_a_wavering_severity_escalates_once(outbox_for, receiver):
    hook = receiver()
    outbox = outbox_for(Webhook, hook.url)
    for severity in ("warning", "warning", "critical", "warning", "critical", "warning"):
        outbox.tell(message(severity))
    outbox.tell(resolved())
    outbox.tell(resolved())
    wait_until(lambda: not outbox.waiting(), "the outbox to empty")
    assert [each["event"] for each in hook.taken()] == ["fired", "escalated", "resolved"]
    assert hook.taken()[-1]["alert"]["severity"] == "critical"


def test_after_a_freeze_nothing_is_sent_for_a_job_that_has_moved(outbox_for, receiver):
    hook, doubts, thawed = receiver(), [], []
    outbox = outbox_for(Webhook, hook.url, lambda: doubts.append(1) or bool(thawed))
    outbox.tell(message(job="moved"))
    outbox.tell(message(id="a2"))
    wait_until(lambda: doubts, "an attempt to send")
    outbox.forget({"moved"})
    thawed.append(True)
    wait_until(lambda: not outbox.waiting(), "the outbox to empty")
    assert [each["alert"]["id"] for each in hook.taken()] == ["a2"]


def test_the_pauses_double(outbox_for, receiver):
    hook = receiver(lambda _: 500 if len(hook.requests) < 4 else 200)
    outbox_for(Webhook, hook.url).tell(message())
    hook.wait_for(1)
    assert all(gap_s >= 0.05 * 2**n for n, gap_s in enumerate(gaps_s(hook)))


def test_retry_after_is_obeyed(outbox_for, receiver):
    hook = receiver(lambda _: 200 if hook.requests else 429, {"Retry-After": "1"})
    outbox_for(Slack, hook.url).tell(message())
    hook.wait_for(1)
    assert gaps_s(hook)[0] >= 1


def test_a_notice_that_always_fails_blocks_no_other_and_is_given_up(
    outbox_for, receiver, monkeypatch
):
    hook = receiver(lambda body: 500 if body["alert"]["id"] == "a1" else 200)
    outbox = outbox_for(Webhook, hook.url)
    outbox.tell(message())
    outbox.tell(message(id="a2"))
    hook.wait_for(1)
    monkeypatch.setattr(outboxes, "GIVE_UP_AFTER_S", 0)
    wait_until(lambda: outbox.counts["dropped"], "it to give up")


def test_a_broken_database_keeps_nothing_from_people(outbox_for, receiver, engine, monkeypatch):
    monkeypatch.setattr(outboxes, "UNSTORED_S", 0.1)
    with engine.begin() as connection:
        connection.exec_driver_sql("DROP TABLE notices")
    hook = receiver()
    outbox_for(Webhook, hook.url).tell(message())
    assert hook.wait_for(1)[0]["alert"]["stored"] is False


def test_alertmanager_is_told_again_with_the_newest_text(outbox_for, receiver, monkeypatch):
    monkeypatch.setattr(Alertmanager, "repeat_every_s", 0.05)
    hook = receiver()
    outbox = outbox_for(Alertmanager, hook.url)
    outbox.tell(message())
    outbox.tell(message(summary="Still."))
    [first], [again], *_ = hook.wait_for(2)
    wait_until(lambda: hook.taken()[-1][0]["annotations"]["summary"] == "Still.", "the new text")
    assert again["labels"] == first["labels"]
    assert again["endsAt"] > first["endsAt"]


def test_slack_gets_no_section_too_long_and_no_half_of_an_escape(receiver):
    hook = receiver()
    Slack(hook.url, 1, "warning").send(message(why="<module>" * 1000))
    why = hook.taken()[0]["blocks"][2]["text"]["text"]
    assert len(why) <= 3000
    assert why.count("&") == why.count(";")


def test_a_dead_jobs_resolution_does_not_read_as_a_recovery():
    assert "has failed" in resolved().model_copy(update={"event": "resolved"}).paragraphs()[0]


@pytest.mark.parametrize(
    ("name", "value", "says"),
    [
        ("webhook", f"hooks.example/{SECRET}", "http://"),
        ("slack", f"https://hooks.example:{SECRET}/", "port"),
        ("alertmanager", f"http://[{SECRET}", "host"),
        ("apprise", f"nonesuch://{SECRET}", "address 1"),
        ("slack_severity", "loud", "warning or critical"),
    ],
)
def test_a_bad_setting_is_explained_without_its_value(name, value, says, caplog):
    with pytest.raises(pydantic.ValidationError) as raised:
        Settings(**{name: value})
    assert says in raised.value.errors()[0]["msg"]
    assert SECRET not in raised.value.errors()[0]["msg"] + caplog.text


def titles(hook):
    return [each["blocks"][0]["text"]["text"] for each in hook.taken()]


def test_the_repeats_of_a_fault_become_one_message_with_a_count(outbox_for, receiver, monkeypatch):
    monkeypatch.setattr(Slack, "gap_s", 0)
    hook, now = receiver(), time.time()
    outbox = outbox_for(Slack, hook.url, lambda: True, lambda: now)
    for number in range(20):  # a stall of 12 s every 30 s, in one run after another
        repeat = {"id": f"a{number}", "run": f"r{number // 5}"}
        outbox.tell(message(**repeat))
        outbox.tell(message(**repeat, state="resolved", resolved_at=now + 12))
        now += 29
    outbox.tell(message(id="other", culprit_ranks="2"))
    hook.wait_for(3)
    now += 30
    hook.wait_for(4)
    assert sorted(titles(hook)[:3]) == [
        "RESOLVED rank_stalled in resnet",
        *["WARNING rank_stalled in resnet"] * 2,
    ]
    assert titles(hook)[3:] == ["RESOLVED rank_stalled in resnet, 19 more times"]
    wait_until(lambda: not outbox.waiting(), "the outbox to empty")


def test_a_repeat_that_turns_critical_is_not_held_back(outbox_for, receiver, monkeypatch):
    monkeypatch.setattr(Slack, "gap_s", 0)
    hook = receiver()
    outbox = outbox_for(Slack, hook.url)
    for each in message(), resolved(), message(id="a2"), message("critical", id="a2"):
        outbox.tell(each)
    hook.wait_for(3)
    assert "CRITICAL rank_stalled in resnet, 1 more time" in titles(hook)


def test_critical_news_goes_first_and_jobs_take_turns(outbox_for, receiver):
    hook, is_open = receiver(), []
    outbox = outbox_for(Webhook, hook.url, lambda: bool(is_open))
    for number in range(5):
        outbox.tell(message(id=f"warning{number}"))
        outbox.tell(message("critical", id=f"crash{number}"))
    outbox.tell(message("critical", id="hang", job="another"))
    is_open.append(True)
    order = [each["alert"]["id"] for each in hook.wait_for(11)]
    assert "hang" in order[:3]
    assert {each[:7] for each in order[-4:]} == {"warning"}
