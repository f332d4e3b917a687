"""Every member entered the same operation, and it does not finish."""

from __future__ import annotations

from collections import defaultdict

from rankwatch_server.diagnosis import words
from rankwatch_server.diagnosis.findings import Finding
from rankwatch_server.diagnosis.graph import first_timeout, line_of, waiters_of
from rankwatch_server.diagnosis.situation import Situation

_HINTS = {
    "nccl": "rerun with `NCCL_DEBUG=INFO`, and check `NCCL_SOCKET_IFNAME` and `dmesg`",
    "gloo": "make sure that `GLOO_SOCKET_IFNAME` names an interface that all ranks can reach",
}
_UNTIMED = (
    "a GPU that hangs before it would look the same: `TORCH_NCCL_ENABLE_TIMING=1` tells them apart"
)


def find(situation: Situation) -> Finding | None:
    stuck = [
        wait
        for wait in situation.graph.waits
        if not wait.missing and not wait.unobserved and wait.settled_s >= situation.stall_s(wait)
    ]
    if not stuck:
        return None
    # A device may not have come to the others, so they count only for want of any other lead.
    inert = list(filter(situation.graph.is_inert, stuck))
    stuck = inert if inert or situation.graph.roots else stuck
    if not stuck:
        return None
    wait = stuck[0]
    rank, op = next(iter(wait.waiters.items()))
    waits = [*stuck, *situation.graph.behind(waiters_of(stuck))]
    members = sorted(wait.members)
    passed = sorted(set(members).difference(wait.waiters))
    everyone = (
        "every rank" if len(members) == situation.snapshot.world_size else words.ranks(members)
    )
    hosts = sorted({situation.ranks[member].host for member in members} - {""})
    backend = wait.group.backend if wait.group else ""
    waited = "" if situation.snapshot.recorded else f" for {words.duration(wait.settled_s)}"
    who = f"all have been in the same {op.name}{words.tensor(op)}{waited}"
    if passed:
        stuck_ranks = words.ranks(sorted(wait.waiters), "has", "have")
        who = f"{words.ranks(passed)} got through it, but {stuck_ranks} been in it{waited}"
    where = f"{'between' if len(hosts) > 1 else 'on'} {', '.join(hosts[:4])}"
    where = where if hosts else "between these ranks' hosts"
    untimed = op.on_device and not situation.graph.devices.timed
    hint = _HINTS.get("nccl" if op.on_device else backend)
    return Finding(
        kind="comm_stalled",
        severity=situation.stall_severity(waits),
        culprits=[],
        waiting=waiters_of(waits),
        summary=words.sentence(
            f"{everyone} entered {situation.inside(wait)}, but it does not finish: "
            f"suspect the network{', or a hung GPU' * untimed}"
        ),
        why=words.sentences(
            who,
            "that leaves the network, a driver or the communication library",
            _UNTIMED if untimed else None,
            f"versions: {_versions(situation, members)}",
        ),
        next=words.sentences(
            f"check the links and firewalls {where}{' and the rest' * (len(hosts) > 4)}", hint
        ),
        location=line_of(situation.ranks[rank], op),
        timeout_at=first_timeout(waits),
        details={"hosts": hosts[:64]},
    )


def _versions(situation: Situation, members: list[int]) -> str:
    alike: dict[str, list[int]] = defaultdict(list)
    versions, listed = None, ""
    for rank in members:
        if situation.ranks[rank].versions != versions:
            versions = situation.ranks[rank].versions
            listed = ", ".join(f"{n} {v}" for n, v in versions.items() if n != "rankwatch")
        alike[listed or "not known"].append(rank)
    return words.listing(alike, say=lambda text: f"{text} on {words.ranks(alike[text])}")
