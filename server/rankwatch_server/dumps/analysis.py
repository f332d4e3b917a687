"""From a folder of dumps to a judged run."""

from __future__ import annotations

import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from rankwatch.transport.encoding import clip
from rankwatch_server.diagnosis import words
from rankwatch_server.diagnosis.snapshot import Snapshot
from rankwatch_server.diagnosis.thresholds import Thresholds
from rankwatch_server.dumps import files
from rankwatch_server.dumps.assembly import assemble
from rankwatch_server.dumps.digests import Digest, digest
from rankwatch_server.dumps.files import Candidate, DamagedError, DumpError, StrayError
from rankwatch_server.live.run import LiveRun

Progress = Callable[[list[Candidate]], Iterable[Candidate]]


@dataclass
class Analysis:
    run: LiveRun
    judged_at: float
    #: What was missing, damaged or left out.
    notes: list[str]


def analyse(
    folder: Path, prefix: str = "", world_size: int = 0, progress: Progress = iter
) -> Analysis:
    """Raises ``DumpError``."""
    digests: dict[int, list[Digest]] = defaultdict(list)
    prefixes, repeated = set(), set()
    failures: list[tuple[Candidate, DamagedError]] = []
    for candidate in progress(files.find(folder, prefix)):
        try:
            found = digest(files.load(candidate.path))
        except StrayError:
            continue
        except DamagedError as error:
            failures.append((candidate, error))
            continue
        prefixes.add(candidate.prefix)
        if _keep(digests[candidate.rank], found):
            repeated.add(candidate.rank)
    notes = [f"{each.path.relative_to(folder)} {error}" for each, error in failures]
    if not digests:
        why = words.listing(notes, 2) or "a dump's name ends in its rank, as in nccl_trace_rank_0"
        raise DumpError(f"{folder} holds no readable Flight Recorder dump: {why}")

    damaged = {each.rank for each, _ in failures if each.prefix in prefixes}.difference(digests)
    sizes = [each.world_size for found in digests.values() for each in found]
    world_size = max(world_size, *sizes, max({*digests, *damaged}) + 1)
    missing = [rank for rank in range(world_size) if rank not in digests and rank not in damaged]
    if missing:
        notes.append(f"{words.ranks(missing)} left no dump")
    if repeated:
        notes.append(
            f"{words.ranks(sorted(repeated), 'has', 'have')} several dumps, and the newest was "
            "used; choose with --prefix, or give each job a folder"
        )
    job = clip(folder.resolve().name, 200) or "dumps"
    snapshot = Snapshot(uuid.uuid4().hex[:12], job, "", world_size, time.time(), recorded=True)
    now = assemble(snapshot, digests, damaged)
    run = LiveRun(snapshot, Thresholds(), now)
    run.judge(now)
    return Analysis(run, now, notes)


def _keep(kept: list[Digest], found: Digest) -> bool:
    """A rank has a dump for each backend. True if it turns out to have two for the same one."""
    for index, other in enumerate(kept):
        if other.backends & found.backends:
            kept[index] = max(other, found, key=lambda each: each.newest_s)
            return True
    kept.append(found)
    return False
