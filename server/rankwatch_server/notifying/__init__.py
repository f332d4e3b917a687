"""Takes alerts to people: webhooks, Slack, Alertmanager and Apprise."""
