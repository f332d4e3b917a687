"""Works out which rank of which launch this process is, without talking to any other."""

from __future__ import annotations

import os
import socket
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

from rankwatch.encoding import clip
from rankwatch.facts import facts

#: Set by a watched process and inherited by its children, which inherit RANK as well.
OWNER_VARIABLE = "_RANKWATCH_OWNER"

_LAUNCHERS = (
    ("RANK", "WORLD_SIZE"),
    ("HOROVOD_RANK", "HOROVOD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)
_SHELLS = {"bash", "sh", "zsh", "interactive", "wrap"}


@dataclass(frozen=True)
class Identity:
    rank: int
    world_size: int
    launch: str


def job_name() -> str:
    scheduled = os.environ.get("SLURM_JOB_NAME") or os.environ.get("PBS_JOBNAME")
    script = os.path.abspath(sys.argv[0]) if sys.argv and sys.argv[0].strip("-cm") else "python"
    if os.path.basename(script) == "__main__.py":
        script = os.path.dirname(script)
    return (
        os.environ.get("RANKWATCH_JOB", "").strip()
        or (scheduled if scheduled not in _SHELLS else None)
        or os.path.splitext(os.path.basename(script))[0]
    )


def launcher_placement(env: Mapping[str, str]) -> tuple[int, int] | None:
    """Rank and world size, both from the first launcher that gives the two."""
    for rank_name, size_name in _LAUNCHERS:
        try:
            rank, size = int(env[rank_name]), int(env[size_name])
        except (KeyError, ValueError):
            continue
        if 0 <= rank < size:
            return rank, size
    return None


def launch_key(env: Mapping[str, str], rendezvous: str = "") -> str:
    """A name for this launch that all of its ranks arrive at by themselves."""
    host, port = env.get("MASTER_ADDR", ""), env.get("MASTER_PORT", "")
    if rendezvous.startswith("tcp://"):
        host, port = urlsplit(rendezvous).hostname or "", str(urlsplit(rendezvous).port)
    local = host in ("", "localhost", "::1", "0.0.0.0") or host.startswith("127.")
    if not local:
        return f"{host}:{port}"
    if host and _spawning_parent() is None:
        return f"{socket.gethostname()}:{port}"
    if rendezvous.startswith("file://"):
        return rendezvous.partition("?")[0]
    if _spawning_parent() is None:
        for names in (
            ("HOROVOD_GLOO_RENDEZVOUS_ADDR", "HOROVOD_GLOO_RENDEZVOUS_PORT"),
            ("PMIX_NAMESPACE",),
            ("SLURM_JOB_ID", "SLURM_STEP_ID"),
        ):
            if all(name in env for name in names):
                return ".".join(
                    [*(env[name] for name in names), env.get("SLURM_RESTART_COUNT", "")]
                )
        if "PMI_RANK" in env:
            return "mpi"
    return f"{socket.gethostname()}:parent-{_spawning_parent() or os.getppid()}"


def _spawning_parent() -> int | None:
    process = sys.modules.get("multiprocessing.process")
    parent = process.parent_process() if process else None
    return parent.pid if parent else None


class Identifier:
    """Decides when this process has become a rank. Launchers and loader workers never do."""

    def __init__(self, process: str, rank: int | None, world_size: int | None) -> None:
        self._process = process
        self._given = rank, world_size
        self._known: Identity | None = None
        #: The watched process that started this one, if any.
        self.owner, _, self._inherited = os.environ.get(OWNER_VARIABLE, "").partition(" ")

    def claim_environment(self) -> None:
        os.environ[OWNER_VARIABLE] = f"{self._process} {self._signature()}"

    def identify(self) -> Identity | None:
        place, rendezvous = self._place()
        known = self._known
        if place is None or (known and (known.rank, known.world_size) == place):
            return known
        alone = place[1] == 1
        launch = self._process if alone else launch_key(os.environ, rendezvous)
        self._known = Identity(*place, clip(launch))
        return self._known

    def _place(self) -> tuple[tuple[int, int] | None, str]:
        rank, size = self._given
        if rank is not None and size is not None:
            return (rank, size), ""
        if facts.placement is not None:
            return facts.placement[:2], facts.placement[2]
        if self._known is not None:
            return None, ""
        if self.owner and self._inherited == self._signature():
            return None, ""  # these variables were meant for our parent
        launched = launcher_placement(os.environ)
        if launched is not None:
            return (launched[0] if rank is None else rank, size or launched[1]), ""
        if rank is None and not self.owner and (facts.steps or facts.batches):
            return (0, 1), ""
        return None, ""

    @staticmethod
    def _signature() -> str:
        return str(launcher_placement(os.environ))
