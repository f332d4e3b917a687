"""The whole job has fallen to two thirds of its own steady rate, or less."""

from __future__ import annotations

from dataclasses import dataclass, field

from rankwatch_server.diagnosis.findings import Finding
from rankwatch_server.diagnosis.situation import Situation
from rankwatch_server.diagnosis.text.slowdown import text
from rankwatch_server.diagnosis.timing.pace import Pace

SLOWED = 2 / 3
MIN_LAPS = 3


@dataclass
class State:
    pace: Pace = field(default_factory=Pace)
    is_firing: bool = False


def find(situation: Situation, state: State) -> Finding | None:
    # Rank 0 is the one that evaluates and saves, if one does so alone.
    facts, pace = situation.ranks.get(0), state.pace
    if facts is None:
        return None
    pace.follow(facts, situation.snapshot.ledger)
    is_long = pace.slow_laps >= MIN_LAPS and pace.slow.loop_s >= situation.thresholds.slowdown_s
    speed = pace.speed(pace.usual()) if is_long else 1.0
    state.is_firing = is_long and (state.is_firing or max(speed, pace.speed(pace.slow)) <= SLOWED)
    if not state.is_firing or pace.steady is None:
        return None
    return Finding(
        kind="slowdown",
        severity="warning",
        culprits=[],
        details={"speed": round(speed, 2), "steady_step_s": round(pace.steady.step_s, 4)},
        harm=1 / speed,
        **text(facts, pace.steady, pace.usual(), pace.slow.loop_s),
    )
