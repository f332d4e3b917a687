"""Who waits for whom, across groups and sends and receives.

Ranks point at the operations that they wait in, and operations at the members that have not
entered them, so the graph is linear in ranks. A cycle in it is real however old the reports are:
each edge rests on counters, and none of its ranks could have moved before another of them did.
On a device it is real only if nothing else explains it, as a pending operation need not block.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from rankwatch.protocol import Frame, Group, Op, pair_lane
from rankwatch_server.diagnosis.devices import Devices
from rankwatch_server.diagnosis.presence import Presence
from rankwatch_server.diagnosis.snapshot import RankFacts, Snapshot

_IN_COMMUNICATION = ("communicating", "backward", "device")


@dataclass(eq=False)
class Wait:
    """One operation that some ranks are blocked in."""

    #: As most of the waiting ranks issued it.
    op: Op
    group: Group | None
    #: Each waiting rank's own record of it. These differ when the ranks disagree.
    waiters: dict[int, Op] = field(default_factory=dict)
    members: list[int] = field(default_factory=list)
    missing: list[int] = field(default_factory=list)
    unobserved: list[int] = field(default_factory=list)
    since: float = float("inf")
    last_arrival_at: float = 0.0
    #: The latest time at which a rank is known to have been waiting still.
    confirmed_at: float = 0.0
    #: A waiter has given up, with a timeout or a broken connection.
    failed: bool = False
    #: The missing members have all issued it, but are held up in something earlier.
    behind: bool = False
    #: Its waiters and the missing have all said goodbye, so nothing more will be heard of it.
    final: bool = False

    @property
    def timeout_s(self) -> float | None:
        return self.op.timeout_s or (self.group.timeout_s if self.group else None)

    @property
    def timeout_at(self) -> float | None:
        return None if self.timeout_s is None else self.since + self.timeout_s

    @property
    def age_s(self) -> float:
        return self.confirmed_at - self.since

    @property
    def settled_s(self) -> float:
        """For how long nobody has joined it."""
        return self.confirmed_at - self.last_arrival_at


class Graph:
    def __init__(self, snapshot: Snapshot, presence: dict[int, Presence], now: float) -> None:
        self._snapshot, self._presence, self._now = snapshot, presence, now
        witnesses = [facts for facts in snapshot.ranks.values() if facts.evidence is not None]
        self._stopped = [facts for facts in witnesses if facts.report.evidence_holds]
        live = [f for f in witnesses if presence[f.rank] == "live"] if self._stopped else []
        self.devices = Devices(live)
        self.waits: list[Wait] = []
        self.waits_of: dict[int, list[Wait]] = {}
        #: Ranks with something pending, whose training thread shows no sign of waiting for it.
        self._doubtful: set[int] = set()
        if self._stopped:
            self._find_waits()
            if self._find_stopped_devices():
                self._find_waits()
            self._break_doubtful_cycles()
            if self.devices.queues and not self._find_roots():
                self._follow_queued_operations()
        #: The operations that each rank holds up.
        self.holding: dict[int, list[Wait]] = defaultdict(list)
        for wait in self.waits:
            for rank in wait.missing:
                self.holding[rank].append(wait)
        #: Ranks that others wait for, and that wait for nobody.
        self.roots = self._find_roots() if self.waits else []

    def behind(self, ranks: Iterable[int]) -> list[Wait]:
        """Every wait that these ranks hold up, directly ones first."""
        found: dict[Wait, None] = {}
        queue = list(ranks)
        seen = set(queue)
        for rank in queue:
            for wait in self.holding.get(rank, ()):
                if wait not in found:
                    found[wait] = None
                    queue += [waiter for waiter in wait.waiters if waiter not in seen]
                    seen.update(wait.waiters)
        return list(found)

    def cycle(self) -> list[int]:
        """The ranks that are deadlocked."""
        explained = self.roots or any(self.is_inert(wait) for wait in self.waits)
        return self._on_cycles(
            wait
            for wait in self.waits
            if not wait.op.on_device or not (explained or wait.op.inferred)
        )

    def is_inert(self, wait: Wait) -> bool:
        """Nobody is known to be missing from it, and no waiter has anything older to finish."""
        return not wait.missing and all(
            not op.on_device or self.devices.is_oldest(rank, op)
            for rank, op in wait.waiters.items()
        )

    def _on_cycles(self, waits: Iterable[Wait]) -> list[int]:
        """What is left after peeling off both kinds of loose end."""
        onward: dict[int | Wait, list[int | Wait]] = {rank: [] for rank in self.waits_of}
        for wait in waits:
            onward[wait] = [rank for rank in wait.missing if rank in self.waits_of]
            for rank in () if _accepts_anyone(wait) else wait.waiters:
                onward[rank].append(wait)
        for _ in range(2):
            onward = _peel_and_reverse(onward)
        return sorted(node for node in onward if isinstance(node, int))

    def _find_roots(self) -> list[int]:
        missing = {rank for wait in self.waits for rank in wait.missing}
        return sorted(r for r in missing if r not in self.waits_of and not self.devices.is_blind(r))

    def _find_waits(self) -> None:
        self.waits, self.waits_of = [], {}
        ranks = self._stopped
        self._add(self._gather((facts, op) for facts in ranks for op in self._blocking_ops(facts)))

    def _gather(self, blocked: Iterable[tuple[RankFacts, Op]]) -> list[Wait]:
        waits: dict[tuple[str, int], Wait] = {}
        for facts, op in blocked:
            wait = waits.get((op.channel, op.number))
            if wait is None:
                wait = waits[op.channel, op.number] = Wait(op, facts.groups.get(op.group))
            entered_at = facts.evidence_at - op.age_s
            wait.waiters[facts.rank] = op
            wait.since = min(wait.since, entered_at)
            wait.last_arrival_at = max(wait.last_arrival_at, entered_at)
            wait.confirmed_at = max(wait.confirmed_at, facts.at)
            wait.failed = wait.failed or facts.lost_a_peer
        for wait in waits.values():
            names = Counter(op.name for op in wait.waiters.values())
            wait.op = max(wait.waiters.values(), key=lambda op: names[op.name])
            self._find_missing(wait)
        return [wait for wait in waits.values() if self._outlasts_goodbyes(wait)]

    def _outlasts_goodbyes(self, wait: Wait) -> bool:
        """A process may hang after its goodbye, but only counts can show that."""
        if wait.failed or any(self._presence[rank] != "ended" for rank in wait.waiters):
            return True
        ranks, waiter = self._snapshot.ranks, self._snapshot.ranks[next(iter(wait.waiters))]
        wait.missing = [r for r in wait.missing if not _has_entered(ranks[r], waiter, wait.op)]
        wait.confirmed_at = self._now
        wait.final = all(self._presence[rank] == "ended" for rank in wait.missing)
        return bool(wait.missing)

    def _add(self, waits: list[Wait]) -> None:
        self.waits = sorted([*self.waits, *waits], key=lambda wait: wait.since)
        for wait in sorted(waits, key=lambda wait: wait.since):
            for rank in wait.waiters:
                self.waits_of.setdefault(rank, []).append(wait)

    def _find_stopped_devices(self) -> bool:
        """Every member has run it and some are through, so the rest are at fault themselves."""
        found = {
            rank: op
            for wait in self.waits
            if wait.op.on_device and not wait.unobserved and self.is_inert(wait)
            for rank, op in wait.waiters.items()
            if self.devices.is_finished(op)
        }
        self.devices.stopped.update(found)
        return bool(found)

    def _follow_queued_operations(self) -> None:
        """The oldest operations lead nowhere. They may not block, and hide one that does."""
        later = self._gather(
            (self._snapshot.ranks[rank], op)
            for rank, queue in self.devices.queues.items()
            for op in queue
            if op.queued and rank not in self.devices.stopped
        )
        self._add([w for w in later if not w.behind and set(w.missing).difference(self.waits_of)])

    def _blocking_ops(self, facts: RankFacts) -> list[Op]:
        report, evidence = facts.report, facts.evidence
        if evidence is None or not evidence.pending or not report.evidence_holds:
            return []
        own = [op for op in evidence.pending if not op.background]
        if facts.lost_a_peer:
            return [op for op in own if op.state == "failed"] or own or evidence.pending
        activity = report.activity
        if report.ending is not None and report.error is None:
            return [op for op in own if op.inferred and not op.on_device]
        if self._presence[facts.rank] != "live" or activity.doing == "working":
            return []
        awaited = [op for op in own if op.awaited and not op.on_device]
        if not awaited and facts.rank in self.devices.queues:
            if activity.busy or activity.doing not in _IN_COMMUNICATION:
                self._doubtful.add(facts.rank)
            return [] if facts.rank in self.devices.stopped else self.devices.reached(facts.rank)
        if awaited:
            return awaited
        if activity.busy:
            return []
        if own and activity.doing in _IN_COMMUNICATION:
            return own
        if activity.doing in ("thread", "pool") and any(op.awaited for op in evidence.pending):
            return [op for op in evidence.pending if op.awaited]
        self._doubtful.add(facts.rank)
        return evidence.pending

    def _find_missing(self, wait: Wait) -> None:
        rank, op = next(iter(wait.waiters.items()))
        wait.members = self._snapshot.members(wait.group) if op.peer is None else [rank, op.peer]
        waiter, absent, behind = self._snapshot.ranks[rank], [], list[int]()
        for member in wait.members:
            if member in wait.waiters:
                continue
            presence = self._presence.get(member, "unobserved")
            if presence == "unobserved":
                wait.unobserved.append(member)
            elif not _has_entered(self._snapshot.ranks[member], waiter, op):
                wait.missing.append(member)
            elif presence in ("silent", "lost"):
                absent.append(member)
            elif self.devices.has_yet_to_finish(member, op):
                (wait.missing if member in self.devices.stopped else behind).append(member)
            elif _is_unseen_in(self._snapshot.ranks[member], op):
                behind.append(member)
            else:
                arrived_at = _entered_at(self._snapshot.ranks[member], op)
                wait.last_arrival_at = max(wait.last_arrival_at, arrived_at)
        # A rank that froze or died inside the operation holds it up once all others have come.
        wait.behind = bool(behind) and not (wait.missing or absent)
        wait.missing = wait.missing or absent or behind

    def _break_doubtful_cycles(self) -> None:
        """A rank stuck on a lock, with a heartbeat pending, is stalled and not deadlocked."""
        if not self._doubtful:
            return
        cycle = self._on_cycles(self.waits)
        if self._snapshot.recorded and self._doubtful.issuperset(cycle):
            return  # a dump does not show what a thread is doing
        for rank in self._doubtful.intersection(cycle):
            for wait in self.waits_of.pop(rank):
                del wait.waiters[rank]
        self.waits = [wait for wait in self.waits if wait.waiters]


def lane_of(rank: int, op: Op) -> str:
    return op.group if op.peer is None else pair_lane(rank, op.peer)


def line_of(facts: RankFacts, op: Op) -> Frame | None:
    """The line that issued an operation, or else where the rank stands while it is pending."""
    if op.site is not None:
        return op.site
    if facts.report.error is not None and op.state != "done":
        return facts.report.error.site
    return facts.report.activity.where if op.state == "pending" else None


def waiters_of(waits: Iterable[Wait], but: Iterable[int] = ()) -> list[int]:
    return sorted({rank for wait in waits for rank in wait.waiters}.difference(but))


def first_timeout(waits: Iterable[Wait]) -> float | None:
    """When the first rank that still waits will give up."""
    times = [wait.timeout_at for wait in waits if not wait.failed]
    return min((at for at in times if at is not None), default=None)


def _has_entered(member: RankFacts, waiter: RankFacts, op: Op) -> bool:
    evidence = member.evidence
    if evidence is not None and evidence.issued.get(op.channel, 0) >= op.number:
        return True
    if evidence is not None and member.report.evidence_holds and op.channel in evidence.issued:
        return False
    if op.name in ("init_process_group", "new_group"):
        if op.name == "init_process_group" and "start" in member.groups and op.group != "start":
            return member.report.activity.doing in ("working", "communicating")
        return op.group in member.groups and member.report.activity.doing == "working"
    if op.by_name:
        return member.report.activity.shadowing
    if op.peer is not None or op.name in ("recv", "monitored_barrier"):
        return False
    needed = op.number if op.on_device else max(1, waiter.report.lanes.get(op.group, 0))
    return member.report.lanes.get(op.group, 0) >= needed


def _is_unseen_in(member: RankFacts, op: Op) -> bool:
    """Only the last of its operations is known, and it is blocked or working before that one."""
    pending = member.evidence.pending if member.evidence and member.report.evidence_holds else ()
    unlike = not op.inferred or member.report.activity.busy
    return unlike and any(each.inferred and each.channel == op.channel for each in pending)


def _entered_at(member: RankFacts, op: Op) -> float:
    """At the latest. A waiter's report from before then says nothing of whether it is stuck."""
    for each in member.evidence.recent if member.evidence else ():
        if (each.channel, each.number) == (op.channel, op.number):
            return member.evidence_at - each.age_s
    return member.moved_at


def _accepts_anyone(wait: Wait) -> bool:
    """A receive from any rank is in a deadlock only if all of its possible senders are."""
    return wait.op.name == "recv" and wait.op.peer is None and len(wait.missing) > 1


def _peel_and_reverse(
    onward: dict[int | Wait, list[int | Wait]],
) -> dict[int | Wait, list[int | Wait]]:
    backward: dict[int | Wait, list[int | Wait]] = {node: [] for node in onward}
    for node, targets in onward.items():
        for target in targets:
            backward[target].append(node)
    remaining = {node: len(targets) for node, targets in onward.items()}
    peeled = [node for node, edges in remaining.items() if not edges]
    for node in peeled:
        for source in backward[node]:
            remaining[source] -= 1
            if not remaining[source]:
                peeled.append(source)
    return {node: sources for node, sources in backward.items() if remaining[node]}
