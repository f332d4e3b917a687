"""All that is known of a run. Times are seconds since the epoch, on the server's clock.

Snapshots are stored as they are, so a new field needs a default.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from rankwatch.protocol import Evidence, Frame, Group, Op, Pass, Report, Stack

KEPT_FIRST_PASSES = 8
KEPT_PASSES = 48
KEPT_FIRSTS = 32
KEPT_TRAIL = 12


class Moment(NamedTuple):
    """A rank's counters at one time, from which its rates follow."""

    at: float
    steps: int
    batches: int
    data_s: float
    gc_s: float
    where: Frame | None


@dataclass(slots=True)
class RankFacts:
    rank: int
    process: str
    host: str
    pid: int
    joined_at: float
    report: Report
    #: When the rank made that report, as opposed to when it arrived.
    at: float
    #: The connection closed without a goodbye.
    lost_at: float | None = None
    #: The server cut the connection, by restarting or by refusing a message.
    stale: bool = False
    error_at: float | None = None
    passes: dict[int, Pass] = field(default_factory=dict)
    groups: dict[str, Group] = field(default_factory=dict)
    evidence: Evidence | None = None
    evidence_at: float = 0.0
    firsts: list[Op] = field(default_factory=list)
    #: Equal on ranks whose remembered operations are, so that these are compared only once.
    fingerprint: int = 0
    stacks: list[Stack] = field(default_factory=list)
    stacks_at: float = 0.0
    versions: dict[str, str] = field(default_factory=dict)
    gaps: list[str] = field(default_factory=list)
    trail: list[Moment] = field(default_factory=list)
    #: When its last report was read, which is later than ``at`` on a server that lags.
    heard_at: float = 0.0

    def absorb(self, report: Report, at: float) -> None:
        self.report, self.at = report, at
        if report.error is None:
            self.error_at = None
        elif self.error_at is None:
            self.error_at = at
        for each in report.passes:
            self.passes[each.number] = each
        while len(self.passes) > KEPT_PASSES:  # the first ones show where ranks parted ways
            del self.passes[list(self.passes)[KEPT_FIRST_PASSES]]
        trail = self.trail
        if not trail or (
            at - trail[-1].at > 0.7
            and report.batches + report.steps != trail[-1].batches + trail[-1].steps
        ):
            where = report.activity.where
            trail.append(
                Moment(
                    at - report.quiet_s,
                    report.steps,
                    report.batches,
                    report.data_s,
                    report.gc_s,
                    where,
                )
            )
            del trail[:-KEPT_TRAIL]
        if report.groups is not None:
            self.groups = {group.id: group for group in report.groups}
        if report.stacks is not None:
            self.stacks, self.stacks_at = report.stacks, at
        if report.versions is not None:
            self.versions = report.versions
        if report.gaps is not None:
            self.gaps = report.gaps
        if report.evidence is not None or report.firsts:
            self._absorb_operations(report, at)

    def _absorb_operations(self, report: Report, at: float) -> None:
        if report.evidence is not None:
            self.evidence, self.evidence_at = report.evidence, at
        firsts = {(op.channel, op.number): op for op in (*self.firsts, *report.firsts)}
        self.firsts = list(firsts.values())[-KEPT_FIRSTS:]
        self.fingerprint = hash(
            tuple(
                (
                    op.channel,
                    op.number,
                    op.name,
                    str(op.shapes),
                    op.dtype,
                    op.root,
                    op.reduction,
                    op.markers,
                )
                for op in self.operations()
            )
        )

    def operations(self) -> list[Op]:
        """Every operation that is remembered, from whenever."""
        if self.evidence is None:
            return self.firsts
        return [*self.firsts, *self.evidence.recent, *self.evidence.pending]

    @property
    def moved_at(self) -> float:
        return self.at - self.report.quiet_s

    @property
    def left_at(self) -> float | None:
        return self.at if self.report.ending is not None else self.lost_at

    @property
    def lost_a_peer(self) -> bool:
        """It failed because another rank went, or never came."""
        return self.report.error is not None and self.report.error.cause == "peer"

    @property
    def collectives(self) -> int:
        return sum(n for lane, n in self.report.lanes.items() if not self.is_background(lane))

    def is_background(self, lane: str) -> bool:
        group = self.groups.get(lane)
        return group is not None and group.background

    def has_destroyed(self, group: str) -> bool:
        return group in self.groups and self.groups[group].destroyed

    def current_pass(self) -> Pass | None:
        """The newest open pass, else the newest."""
        newest = None
        for each in reversed(self.passes.values()):
            if each.state == "open":
                return each
            newest = newest or each
        return newest

    def rate(self, counter: str) -> float | None:
        """How fast a counter of ``Moment`` grew over the last stretch of progress."""
        moving = [moment for moment in self.trail if moment.steps or moment.batches]
        if len(moving) < 2 or moving[-1].at - moving[0].at < 0.5:
            report, counted = self.report, counter in ("steps", "batches")
            paced = report.step_s and report.step_s * (report.steps or report.batches)
            return getattr(report, counter) / paced if counted and paced else None
        grown: float = getattr(moving[-1], counter) - getattr(moving[0], counter)
        return max(0.0, grown) / (moving[-1].at - moving[0].at)


@dataclass
class Claim:
    """A process that claims a rank which is taken, or disagrees on the world's size."""

    rank: int
    world_size: int
    host: str
    pid: int


@dataclass
class Snapshot:
    id: str
    job: str
    launch: str
    world_size: int
    started_at: float
    ranks: dict[int, RankFacts] = field(default_factory=dict)
    claims: list[Claim] = field(default_factory=list)
    interval_s: float = 1.0
    #: The server itself was not listening until then, so silence before it says nothing.
    deaf_until: float = 0.0
    #: Read from the dumps of a job that was stuck. They do not say for how long.
    recorded: bool = False
    #: A copy, made while the run went on elsewhere.
    exported: bool = False

    def members(self, group: Group | None) -> list[int]:
        if group is None or not group.members:
            return list(range(self.world_size))
        found: list[int] = []
        for start, stop, step in group.members:
            found += range(max(0, start), min(stop, self.world_size), max(1, step))
            if len(found) >= self.world_size:
                break
        return found


def is_complete(each: Pass) -> bool:
    """``zip(range(n), loader)`` draws every batch without ever seeing the end."""
    return each.state == "exhausted" or (each.length is not None and each.position >= each.length)
