"""A simulated job whose alert fires, escalates and resolves when a test says so."""

from prometheus_client.parser import text_string_to_metric_families

from tests.support.crowd import Crowd
from tests.support.processes import wait_until

#: A stall is seen at once, and only ``escalate`` makes it critical.
QUICK = ("--interval-s", 0.2, "--blocked-s", 0.5, "--stall-s", 1, "--critical-s", 3600)


class Troubled(Crowd):
    def __init__(self, server, job=None):
        super().__init__(server.url, 3, job=job, step_s=0.05)

    def escalate(self):
        self.shorten_timeout(1.0)


def metric(server, name, **labels):
    text = server.http.get("/metrics", params={"ranks": True}).raise_for_status().text
    found = [
        sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
        if sample.name == f"rankwatch_{name}" and labels.items() <= sample.labels.items()
    ]
    return sum(found) if found else None


def wait_for_metric(server, name, value, **labels):
    wait_until(
        lambda: metric(server, name, **labels) == value,
        lambda: f"{name} to be {value}, not {metric(server, name, **labels)}",
    )
