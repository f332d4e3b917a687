"""One target's notices, and the thread that sends them. Nothing else waits for that thread."""

from __future__ import annotations

import logging
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable, Collection, Iterable

from rankwatch_server.notifying.incidents import Incident, Notice
from rankwatch_server.notifying.messages import EVENTS, Message, SentAlert
from rankwatch_server.notifying.repeats import QUIET_S, Repeats, Series
from rankwatch_server.notifying.targets.base import DeliveryError, Target
from rankwatch_server.store.notices import StoredNotice
from rankwatch_server.store.writer import Writer

log = logging.getLogger("rankwatch")

FIRST_RETRY_S = 1.0
MAX_RETRY_S = 60.0
GIVE_UP_AFTER_S = 86_400.0
#: A database that takes nothing for this long must not keep a hang from people.
UNSTORED_S = 10.0
UNSURE_RETRY_S = 0.1
HELD_RETRY_S = 0.5


class Outbox:
    """The incidents that a target has yet to hear the end of."""

    def __init__(
        self,
        target: Target,
        writer: Writer,
        is_sure: Callable[[], bool] = lambda: True,
        clock: Callable[[], float] = time.time,
        is_muted: Callable[[SentAlert], bool] = lambda _: False,
    ) -> None:
        """``is_sure`` is false while another server may have taken over, unknown to this one."""
        self.target, self._writer, self._is_sure = target, writer, is_sure
        #: The job of the notice that is on its way, until its outcome is with the writer.
        self.sending_for: str | None = None
        #: Notices "sent" and "dropped", and attempts that "failed".
        self.counts: Counter[str] = Counter()
        self._incidents: dict[str, Incident] = {}
        self._clock, self._repeats, self._is_muted = clock, Repeats(), is_muted
        self._sent_at: dict[str, float] = {}
        # Callers of ``tell`` hold the writer's lock, so the thread never takes that under this.
        self._lock = threading.Lock()
        self._news, self._closing = threading.Event(), threading.Event()
        self._retry_s = 0.0
        self._problem: str | None = None
        self._thread = threading.Thread(target=self._run, name=target.name, daemon=True)

    def restore(self, rows: Iterable[StoredNotice]) -> None:
        restored: dict[str, Incident] = {}
        for notice in sorted(map(Notice.restore, rows), key=_stage):
            incident = restored.setdefault(notice.message.alert.id, Incident(notice.message))
            incident.latest = notice.message
            incident.notices.append(notice)
        with self._lock:
            self._incidents = restored | self._incidents
            for incident in restored.values() if self.target.folds_repeats else ():
                last = incident.notices[-1]
                series = self._repeats.begin(last.message.alert, last.made_at)
                if last.message.repeats and last.state == "waiting":
                    series.held = incident
        self._news.set()

    def forget(self, jobs: Collection[str]) -> None:
        """Their rows stay, for the server that judges them next."""
        with self._lock:
            for key, incident in list(self._incidents.items()):
                if incident.latest.alert.job in jobs:
                    del self._incidents[key]
            self._repeats.forget(jobs)

    def jobs(self) -> set[str]:
        with self._lock:
            return {incident.latest.alert.job for incident in self._incidents.values()}

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._closing.set()
        self._news.set()

    def join(self, timeout_s: float) -> None:
        if self._thread.is_alive():
            self._thread.join(timeout_s)

    def waiting(self) -> int:
        with self._lock:
            return sum(n.state == "waiting" for i in self._incidents.values() for n in i.notices)

    def unresolved(self) -> list[Message]:
        with self._lock:
            return [each.latest for each in self._incidents.values() if not each.is_resolved]

    def tell(self, message: Message) -> None:
        """Take an alert as it now stands, and queue a notice if that is news to the target."""
        alert, now = message.alert, self._clock()
        if alert.state == "firing" and self._is_muted(alert):
            return
        with self._lock:
            series = self._repeats.of(alert, now) if self.target.folds_repeats else None
            incident = self._incidents.get(alert.id)
            if incident is None:
                if alert.state == "resolved" or not self.target.wants(alert.severity):
                    return
                if series is not None and alert.id in series.folded:
                    return
                incident = self._incidents[alert.id] = Incident(message)
            event = incident.update(message)
            if event is None:
                return
            if series is not None and (event == "fired" or series.held is incident):
                self._hold_back(incident, series, now)
            else:
                self._queue(incident, {"event": event}, now)
                if event != "resolved" and self.target.folds_repeats:
                    self._repeats.begin(alert, now).severity = incident.latest.alert.severity
        self._news.set()

    def drop_muted(self) -> None:
        """A target that has heard of an incident still hears that it is over."""
        with self._lock:
            for key, incident in list(self._incidents.items()):
                alert, notices = incident.latest.alert, incident.notices
                if self._is_muted(alert) and self.sending_for != alert.job:
                    is_told = any(each.state == "sent" for each in notices)
                    dropped = [
                        each
                        for each in notices
                        if not is_told
                        or (each.state, each.message.event) == ("waiting", "escalated")
                    ]
                    self._writer.delete_notices(alert.job, [each.message.id for each in dropped])
                    incident.notices = [each for each in notices if each not in dropped]
                    if not incident.notices:
                        del self._incidents[key]
                        self._repeats.release(incident)

    def _queue(self, incident: Incident, fields: dict[str, object], due_at: float) -> None:
        message = incident.latest.model_copy(update=fields | {"id": uuid.uuid4().hex})
        incident.notices.append(notice := Notice(message, due_at))
        self._writer.put_notice(notice.row(self.target.key), notice.stored.set)

    def _hold_back(self, incident: Incident, series: Series, now: float) -> None:
        """A repeat's one notice replaces that of the repeat before, and waits out the quiet."""
        alert, before, repeats = incident.latest.alert, series.held, 1
        if before is None:
            series.told_at += QUIET_S
        else:
            replaced = before.notices.pop().message
            self._writer.delete_notices(alert.job, [replaced.id])
            repeats = replaced.repeats + (before is not incident)
            if before is not incident:
                series.folded.add(replaced.alert.id)
                self._incidents.pop(replaced.alert.id, None)
        if (series.severity, alert.severity) == ("warning", "critical"):
            series.told_at, series.severity = now, alert.severity
        series.held = incident
        event = "resolved" if alert.state == "resolved" else "fired"
        self._queue(incident, {"event": event, "repeats": repeats}, series.told_at)

    def _run(self) -> None:
        while True:
            self._news.clear()
            if self._closing.is_set():
                return
            now = self._clock()
            with self._lock:
                queued = [(n, i) for i in self._incidents.values() if (n := i.next_notice)]
                firing = [i for i in self._incidents.values() if not i.next_notice]
            stalest = min(firing, key=lambda each: each.repeat_at, default=None)
            due_in_s = None
            if stalest is not None and self.target.repeat_every_s is not None:
                due_in_s = stalest.repeat_at - time.monotonic()
            due = [pair for pair in queued if pair[0].made_at <= now or not pair[0].message.repeats]
            first = min(due, key=self._turn, default=None)
            if stalest and due_in_s is not None and due_in_s <= 0 and not _is_untried(first):
                pause_s = self._repeat(stalest)
            elif first is not None:
                pause_s = self._deliver(*first)
            else:
                self._news.wait(HELD_RETRY_S if queued else due_in_s)
                continue
            self.sending_for = None
            self._closing.wait(pause_s)

    def _turn(self, queued: tuple[Notice, Incident]) -> tuple[float, ...]:
        """Critical news goes first, and then the job that has waited longest for a message.

        Failures send a notice to the back: one that the receiver chokes on holds up no other
        incident's, and lets no firing alert lapse.
        """
        notice, incident = queued
        alert = incident.latest.alert
        is_urgent = alert.severity == "critical" and notice.message.event != "resolved"
        return notice.failures, not is_urgent, self._sent_at.get(alert.job, 0.0), notice.made_at

    def _begin_sending(self, incident: Incident) -> bool:
        alert = incident.latest.alert
        with self._lock:
            if self._is_sure() and self._incidents.get(alert.id) is incident:
                self.sending_for = alert.job
            return self.sending_for is not None

    def _deliver(self, notice: Notice, incident: Incident) -> float:
        """Gives the time to pause for."""
        if self._is_muted(incident.latest.alert):  # it was on its way when the mute came
            with self._writer.together():
                self.drop_muted()
            if notice not in incident.notices:
                return 0.0
        if not notice.failures and self._writer.problem is None:
            notice.stored.wait(UNSTORED_S)
        if not self._begin_sending(incident):
            return UNSURE_RETRY_S
        alert = notice.message.alert.model_copy(update={"stored": notice.stored.is_set()})
        error = self._attempt(notice.message.model_copy(update={"alert": alert}))
        if error is None:
            self._settle(notice, incident, sent=True)
        elif error.permanent or self._clock() - notice.made_at > GIVE_UP_AFTER_S:
            log.error("gave up telling %s of alert %s: %s", self.target.name, alert.id, error)
            self._settle(notice, incident, sent=False)
        else:
            notice.failures += 1
        return self._pause_s(error)

    def _repeat(self, incident: Incident) -> float:
        if not self._begin_sending(incident):
            return UNSURE_RETRY_S
        with self._lock:
            if incident.next_notice is not None:
                return 0.0
            message = incident.latest.model_copy(update={"event": "fired"})
        incident.repeat_at = time.monotonic() + (self.target.repeat_every_s or 0.0)
        return 0.0 if self._is_muted(message.alert) else self._pause_s(self._attempt(message))

    def _attempt(self, message: Message) -> DeliveryError | None:
        try:
            self.target.send(message)
        except DeliveryError as error:
            return error
        except Exception as error:  # neither its text nor its traceback, which may hold the URL
            return DeliveryError(f"sending failed ({type(error).__name__})")
        return None

    def _pause_s(self, error: DeliveryError | None) -> float:
        problem = None if error is None else str(error)
        if problem != self._problem:
            if error is None:
                log.info("%s takes notices again", self.target.name)
            else:
                log.warning("cannot notify %s: %s", self.target.name, problem)
        self._problem = problem
        self.counts["failed"] += error is not None
        if error is None or error.permanent:
            self._retry_s = 0.0
            return self.target.gap_s
        self._retry_s = min(MAX_RETRY_S, 2 * self._retry_s or FIRST_RETRY_S)
        return max(self._retry_s, error.retry_after_s)

    def _settle(self, notice: Notice, incident: Incident, *, sent: bool) -> None:
        is_last = notice.message.event == "resolved"
        jobs = self.jobs()
        self._sent_at = {job: at for job, at in self._sent_at.items() if job in jobs}
        self._sent_at[notice.message.alert.job] = time.monotonic()
        with self._lock:
            notice.state = "sent" if sent else "dropped"
            incident.repeat_at = time.monotonic() + (self.target.repeat_every_s or 0.0)
            if is_last:
                self._incidents.pop(notice.message.alert.id, None)
        if is_last:
            ids = [each.message.id for each in incident.notices]
            self._writer.delete_notices(notice.message.alert.job, ids)
        else:
            self._writer.put_notice(notice.row(self.target.key))
        self._writer.hurry()
        self.counts[notice.state] += 1


def _stage(notice: Notice) -> int:
    return EVENTS.index(notice.message.event)


def _is_untried(queued: tuple[Notice, Incident] | None) -> bool:
    return queued is not None and not queued[0].failures
