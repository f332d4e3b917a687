"""Simulated jobs on an injected clock, which report through the real protocol.

A rank's script is a generator: it yields whatever takes time.

    def script(rank):
        for _ in rank.loader(100):
            yield rank.compute(0.05)
            yield rank.collective("all_reduce")
"""

from tests.support.simulation.job import SimulatedJob
from tests.support.simulation.timeline import Timeline

__all__ = ["SimulatedJob", "Timeline"]
