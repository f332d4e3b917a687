"""Start-up waits for ranks that are missing or claimed twice, and arrivals have stopped."""

from __future__ import annotations

from rankwatch_server.diagnosis import words
from rankwatch_server.diagnosis.findings import Finding
from rankwatch_server.diagnosis.situation import Situation
from rankwatch_server.diagnosis.snapshot import Claim
from rankwatch_server.diagnosis.waits.graph import Wait, first_timeout, line_of, waiters_of

_CLAIMS_CURE = (
    "Give each process its own `RANK`, and all the same `WORLD_SIZE`. With torchrun, give each "
    "node its own `--node-rank`."
)
_MISSING_CURE = (
    "Check that the launcher started {} processes, read the missing ranks' logs, and check that "
    "their hosts can reach `MASTER_ADDR` and `MASTER_PORT`."
)


def find_conflict(situation: Situation) -> Finding | None:
    """Two processes under one rank can make start-up fail in any number of ways."""
    ranks = situation.ranks.values()
    if not situation.snapshot.claims or any(any(facts.report.lanes.values()) for facts in ranks):
        return None
    failed_at = [f.error_at or f.at for f in ranks if situation.state(f.rank) in ("failed", "gone")]
    if not failed_at or situation.now - min(failed_at) < situation.thresholds.survivors_s:
        return None
    return _finding(situation, _start_up_waits(situation), failed=True)


def find(situation: Situation) -> Finding | None:
    waits = _start_up_waits(situation)
    if not waits or not (situation.snapshot.claims or any(wait.unobserved for wait in waits)):
        return None
    arrived_at = max(facts.joined_at for facts in situation.ranks.values())
    patience_s = min(situation.thresholds.join_s, (waits[0].timeout_s or float("inf")) / 2)
    failed = any(wait.failed for wait in waits)
    # A waiter is busy while a process that it has started is, and that may be a rank on its way.
    idle_s = min(situation.ranks[rank].report.activity.idle_s for rank in waits[0].waiters)
    if not failed and min(situation.now - arrived_at, waits[0].age_s, idle_s) < patience_s:
        return None
    return _finding(situation, waits, failed=failed)


def _start_up_waits(situation: Situation) -> list[Wait]:
    return [wait for wait in situation.graph.waits if wait.op.name == "init_process_group"]


def _finding(situation: Situation, waits: list[Wait], *, failed: bool) -> Finding | None:
    snapshot = situation.snapshot
    missing = [rank for rank in range(snapshot.world_size) if rank not in snapshot.ranks]
    twice = sorted({c.rank for c in snapshot.claims if _is_twin(situation, c)})
    sizes = sorted({snapshot.world_size, *(claim.world_size for claim in snapshot.claims)})
    if not missing and not snapshot.claims:
        return None
    problems = [
        missing and f"{words.ranks(missing)} never joined",
        twice and f"{words.ranks(twice, 'is', 'are')} claimed twice",
        len(sizes) > 1 and f"ranks disagree on the world size ({' or '.join(map(str, sizes))})",
    ]
    waiting = waiters_of(waits)
    held = words.ranks(waiting, *(("failed",) if failed else ("waits", "wait")))
    twins = [
        f"rank {c.rank} is both pid {snapshot.ranks[c.rank].pid} on "
        f"{snapshot.ranks[c.rank].host} and pid {c.pid} on {c.host}"
        for c in snapshot.claims
        if _is_twin(situation, c)
    ]
    arrived_at = max(facts.joined_at for facts in snapshot.ranks.values())
    first = waits[0] if waits else None
    return Finding(
        kind="never_joined",
        severity="critical" if failed else situation.stall_severity(waits),
        culprits=missing or sorted({claim.rank for claim in snapshot.claims}),
        waiting=waiting,
        summary=words.sentence(
            " and ".join(problem for problem in problems if problem)
            + (f"; {held} in init_process_group" if waiting else "")
        ),
        why=words.sentences(
            f"{len(snapshot.ranks)} of {snapshot.world_size} ranks have reported, and none has "
            f"arrived for {words.duration(situation.now - arrived_at)}",
            words.listing(twins),
            "a rank that is still starting, or that cannot reach this server, would look the same"
            if not snapshot.claims
            else None,
        ),
        next=_CLAIMS_CURE if snapshot.claims else _MISSING_CURE.format(snapshot.world_size),
        location=line_of(snapshot.ranks[next(iter(first.waiters))], first.op) if first else None,
        timeout_at=first_timeout(waits),
        details={"claimed_twice": twice, "world_sizes": sizes},
    )


def _is_twin(situation: Situation, claim: Claim) -> bool:
    holder = situation.ranks.get(claim.rank)
    return holder is not None and (holder.host, holder.pid) != (claim.host, claim.pid)
