"""Mail and the other chat services, through the optional Apprise."""

from __future__ import annotations

import logging
import re

from rankwatch_server.notifying.messages import Message
from rankwatch_server.notifying.targets.base import DeliveryError, Target

_TYPES = {"warning": "warning", "critical": "failure"}


class Apprise(Target):
    kind = "apprise"
    folds_repeats = True
    gap_s = 1.0

    def send(self, message: Message) -> None:
        import apprise

        # The libraries under it quote URLs in their warnings.
        for name in ("apprise", "urllib3"):
            logging.getLogger(name).setLevel(logging.CRITICAL + 1)
        # Green is only for a run that has recovered.
        recovered = message.run_state in ("running", "finished")
        resolution = "success" if recovered else "info"
        kind = resolution if message.event == "resolved" else _TYPES[message.alert.severity]
        service = apprise.Apprise(asset=apprise.AppriseAsset(app_id="rankwatch", async_mode=False))
        service.add([self._url])
        if not service.notify(
            title=_without_mentions(message.title()),
            body="\n".join([*map(_without_mentions, message.paragraphs()), message.url]),
            notify_type=apprise.NotifyType(kind),
            body_format=apprise.NotifyFormat.TEXT,
        ):
            # It does not say whether a failure is permanent, so none is taken to be.
            raise DeliveryError("Apprise could not deliver; try its URL with `apprise -vv -b test`")


def _without_mentions(text: str) -> str:
    """Chat services act on ``@everyone`` even in plain text, but not across a zero-width space."""
    return re.sub(r"(?<!\w)@(?=[\w&!])", "@\u200b", text)
