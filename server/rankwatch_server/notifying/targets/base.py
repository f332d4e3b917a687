"""What every target has in common."""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod
from typing import ClassVar

from rankwatch_server.notifying.messages import Message

#: A URL may hold a person's password, so its digest must be slow to guess from the database.
DIGEST_ROUNDS = 100_000


class DeliveryError(Exception):
    """The message is logged, so it holds nothing of the URL or of the receiver's answer."""

    def __init__(self, reason: str, *, permanent: bool = False, retry_after_s: float = 0.0) -> None:
        super().__init__(reason)
        self.permanent, self.retry_after_s = permanent, retry_after_s


class Target(ABC):
    kind: ClassVar[str]
    #: The least time between two messages.
    gap_s: ClassVar[float] = 0.0
    #: People read it, so a fault's repeats become one message. A program gets every alert.
    folds_repeats: ClassVar[bool] = False
    #: For a receiver that forgets an alert unless it is told again.
    repeat_every_s: ClassVar[float | None] = None

    def __init__(self, url: str, number: int, least_severity: str) -> None:
        self._url, self._least_severity = url, least_severity
        #: For logs and metrics. Even the host can be the secret part of a URL.
        self.name = f"{self.kind}-{number}"
        #: Finds the target's notices after a restart, in whichever order the flags then are.
        self.key = hashlib.pbkdf2_hmac(
            "sha256", url.encode(), f"rankwatch {self.kind}".encode(), DIGEST_ROUNDS, 16
        ).hex()

    def wants(self, severity: str) -> bool:
        return severity in ("critical", self._least_severity)

    @abstractmethod
    def send(self, message: Message) -> None:
        """Blocks until the receiver has taken it, or raises ``DeliveryError``."""
