"""The words of ``never_joined``."""

from __future__ import annotations

from rankwatch_server.diagnosis import words
from rankwatch_server.diagnosis.findings import Text
from rankwatch_server.diagnosis.situation import Situation
from rankwatch_server.diagnosis.snapshot import Claim
from rankwatch_server.diagnosis.waits.graph import (
    Wait,
    line_of,
    waiters_of,
)

_CLAIMS_CURE = (
    "Give each process its own `RANK`, and all the same `WORLD_SIZE`. With torchrun, give each "
    "node its own `--node-rank`."
)
_MISSING_CURE = (
    "Check that the launcher started {} processes, read the missing ranks' logs, and check that "
    "their hosts can reach `MASTER_ADDR` and `MASTER_PORT`."
)


def text(
    situation: Situation,
    waits: list[Wait],
    missing: list[int],
    twins: list[Claim],
    sizes: list[int],
    *,
    failed: bool,
) -> Text:
    snapshot, twice = situation.snapshot, sorted({claim.rank for claim in twins})
    problems = [
        missing and f"{words.ranks(missing)} never joined",
        twice and f"{words.ranks(twice, 'is', 'are')} claimed twice",
        len(sizes) > 1 and f"ranks disagree on the world size ({' or '.join(map(str, sizes))})",
    ]
    waiting = waiters_of(waits)
    held = words.ranks(waiting, *(("failed",) if failed else ("waits", "wait")))
    both = [
        f"rank {c.rank} is both pid {snapshot.ranks[c.rank].pid} on "
        f"{snapshot.ranks[c.rank].host} and pid {c.pid} on {c.host}"
        for c in twins
    ]
    arrived_at = max(facts.joined_at for facts in snapshot.ranks.values())
    first = waits[0] if waits else None
    return Text(
        summary=words.sentence(
            " and ".join(problem for problem in problems if problem)
            + (f"; {held} in init_process_group" if waiting else "")
        ),
        why=words.sentences(
            f"{len(snapshot.ranks)} of {snapshot.world_size} ranks have reported, and none has "
            f"arrived for {words.duration(situation.now - arrived_at)}",
            words.listing(both),
            "a rank that is still starting, or that cannot reach this server, would look the same"
            if not snapshot.claims
            else None,
        ),
        next=_CLAIMS_CURE if snapshot.claims else _MISSING_CURE.format(snapshot.world_size),
        location=line_of(snapshot.ranks[next(iter(first.waiters))], first.op) if first else None,
    )
