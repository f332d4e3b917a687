"""Any receiver of JSON."""

from __future__ import annotations

from rankwatch_server.notifying.messages import Message
from rankwatch_server.notifying.targets.base import Target
from rankwatch_server.notifying.targets.posting import post


class Webhook(Target):
    kind = "webhook"

    def send(self, message: Message) -> None:
        post(self._url, message.model_dump(mode="json"))
