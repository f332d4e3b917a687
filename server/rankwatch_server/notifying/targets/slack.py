"""Slack's incoming webhooks."""

from __future__ import annotations

import html
import re
from urllib.parse import quote

from rankwatch_server.notifying.messages import Message
from rankwatch_server.notifying.targets.base import Target
from rankwatch_server.notifying.targets.posting import post

MAX_SECTION_CHARS = 3000


class Slack(Target):
    kind = "slack"
    gap_s = 1.0
    folds_repeats = True

    def send(self, message: Message) -> None:
        title, paragraphs = message.title(), message.paragraphs()
        # As plain text, ``__init__`` is not set in italics and a job's name pings nobody.
        texts: list[dict[str, object]] = [
            {"type": "plain_text", "text": _escaped(text), "emoji": False}
            for text in (title, *paragraphs)
        ]
        link = _escaped(quote(message.url, safe=":/?=&%[]"))
        texts.append({"type": "mrkdwn", "text": f"<{link}|Open the run>", "verbatim": True})
        body = {
            "text": _escaped(f"{title}: {paragraphs[0]}"),
            "mrkdwn": False,
            "unfurl_links": False,
            "blocks": [{"type": "section", "text": text} for text in texts],
        }
        post(self._url, body)


def _escaped(text: str) -> str:
    text = html.escape(text, quote=False)
    if len(text) <= MAX_SECTION_CHARS:
        return text
    return re.sub(r"&[a-z]*$", "", text[: MAX_SECTION_CHARS - 1]) + "…"
