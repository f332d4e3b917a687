"""One file for each kind of receiver."""

from __future__ import annotations

from rankwatch_server.notifying.targets.alertmanager import Alertmanager
from rankwatch_server.notifying.targets.apprise import Apprise
from rankwatch_server.notifying.targets.base import Target
from rankwatch_server.notifying.targets.slack import Slack
from rankwatch_server.notifying.targets.webhook import Webhook
from rankwatch_server.settings.notifying import Notifying


def configured(settings: Notifying) -> list[Target]:
    kinds: list[tuple[type[Target], list[str], str]] = [
        (Webhook, settings.webhook, settings.webhook_severity),
        (Slack, settings.slack, settings.slack_severity),
        (Alertmanager, settings.alertmanager, settings.alertmanager_severity),
        (Apprise, settings.apprise, settings.apprise_severity),
    ]
    return [
        kind(url, number, severity)
        for kind, urls, severity in kinds
        for number, url in enumerate(dict.fromkeys(urls), start=1)
    ]
