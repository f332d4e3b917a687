"""One alert as one target knows it: this decides which changes are worth a message."""

from __future__ import annotations

import threading
from dataclasses import dataclass, field
from typing import Literal

from rankwatch_server.notifying.messages import Event, Message
from rankwatch_server.store.notices import StoredNotice


@dataclass(eq=False)
class Notice:
    """One message, and how far it has come."""

    message: Message
    #: In the future for a repeat that is held back.
    made_at: float
    state: Literal["waiting", "sent", "dropped"] = "waiting"
    failures: int = 0
    stored: threading.Event = field(default_factory=threading.Event)

    @classmethod
    def restore(cls, row: StoredNotice) -> Notice:
        notice = cls(Message.model_validate_json(row.message), row.made_at, row.state)
        notice.stored.set()
        return notice

    def row(self, target: str) -> StoredNotice:
        text, job = self.message.model_dump_json(), self.message.alert.job
        return StoredNotice(self.message.id, target, self.made_at, self.state, text, job)


@dataclass(eq=False)
class Incident:
    #: The alert as it last stood, which may be newer than any notice.
    latest: Message
    notices: list[Notice] = field(default_factory=list)
    #: When to tell it again, if the target forgets.
    repeat_at: float = 0.0

    @property
    def is_resolved(self) -> bool:
        return any(notice.message.event == "resolved" for notice in self.notices)

    @property
    def next_notice(self) -> Notice | None:
        return next((notice for notice in self.notices if notice.state == "waiting"), None)

    def update(self, message: Message) -> Event | None:
        """The severity never falls, so one that wavers gives a single escalation."""
        if self.is_resolved:
            return None
        before = self.latest.alert.severity
        if before == "critical" or message.alert.state == "resolved":
            alert = message.alert.model_copy(update={"severity": before})
            message = message.model_copy(update={"alert": alert})
        self.latest = message
        if message.alert.state == "resolved":
            return "resolved"
        if not self.notices:
            return "fired"
        return "escalated" if message.alert.severity != before else None
