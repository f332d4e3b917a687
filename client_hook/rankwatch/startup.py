"""Starts and ends the watching of this process, across forks and exits."""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
import threading
from dataclasses import dataclass

from rankwatch import __version__, adapters, probes
from rankwatch.facts import Facts, adopt, facts
from rankwatch.identity import Identifier, job_name
from rankwatch.probes import groups, loader_workers
from rankwatch.process import exits
from rankwatch.protocol import MAX_WORLD_SIZE
from rankwatch.reporting.reporter import Reporter
from rankwatch.transport.encoding import clip
from rankwatch.transport.url import DEFAULT_URL, Address, parse_address


@dataclass(frozen=True)
class _Target:
    address: Address
    job: str
    token: str | None


_target: _Target | None = None
_reporter: Reporter | None = None
#: Those of ranks that are threads.
_thread_reporters: dict[int, Reporter] = {}
_starting = threading.RLock()


def start(
    url: str | None, job: str | None, token: str | None, rank: int | None, world_size: int | None
) -> None:
    """Raises ``ValueError`` for arguments that cannot work."""
    rank = None if rank is None else int(rank)
    world_size = None if world_size is None else int(world_size)
    if not 0 <= (rank or 0) < (MAX_WORLD_SIZE if world_size is None else world_size):
        raise ValueError(f"rank {rank} is not in a world of {world_size}")
    with _starting:
        if _reporter is None:
            _start(url, job, token, rank, world_size)
        else:
            _reporter.identifier.tell(rank, world_size)


def start_in_thread(placement: tuple[int, int, str]) -> None:
    """The calling thread is a rank, with facts and a connection of its own."""
    if _target is None:
        return
    own, process = Facts(), os.urandom(8).hex()
    own.placement, own.versions, own.gaps = placement, facts.versions, dict(facts.gaps)
    with _starting:
        adopt(own)
    identifier = Identifier(process, None, None)
    reporter = Reporter(_target.address, _target.job, _target.token, process, identifier)
    _thread_reporters[threading.get_ident()] = reporter
    reporter.start()


def end_in_thread(exception: BaseException | None) -> None:
    reporter = _thread_reporters.pop(threading.get_ident(), None)
    if reporter is not None:
        facts.outcome = exits.outcome_of(exception)
        reporter.stop()


def _start(
    url: str | None, job: str | None, token: str | None, rank: int | None, world_size: int | None
) -> None:
    global _target
    url = url or os.environ.get("RANKWATCH_URL", "").strip() or DEFAULT_URL
    try:
        address = parse_address(url)
    except ValueError as error:
        raise ValueError(f"{url!r} is not a server's URL: {error}") from None
    if address.secure:
        import ssl  # noqa: F401  (here, since a fork during the thread's import would hang)
    token = (token or os.environ.get("RANKWATCH_TOKEN", "")).strip() or None

    first = _target is None
    _target = _Target(address, clip(str(job or "").strip() or job_name(), 200), token)
    if first:
        facts.versions.update(rankwatch=__version__, python=sys.version.split()[0])
        exits.install(before_hard_exit=_stop)
        atexit.register(_stop)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=_after_fork)
        probes.install()
        adapters.install()
    _start_reporter(_target, rank, world_size)
    groups.on_placement = _start_in_forked_rank
    if facts.placement is not None:
        exits.watch_multiprocessing_exit()


def _start_reporter(target: _Target, rank: int | None, world_size: int | None) -> None:
    global _reporter
    process = os.urandom(8).hex()
    identifier = Identifier(process, rank, world_size)
    identifier.claim_environment()
    loader_workers.parent_process, loader_workers.own_process = identifier.owner, process
    _reporter = Reporter(target.address, target.job, target.token, process, identifier)
    _reporter.start()


def _start_in_forked_rank() -> None:
    """A forked child is no rank until it joins a process group of its own."""
    if _reporter is None and _target is not None:
        _start_reporter(_target, None, None)
    exits.watch_multiprocessing_exit()


def _after_fork() -> None:
    global _reporter, _starting
    for reporter in _reporters():
        reporter.abandon()
    _reporter, _starting = None, threading.RLock()
    _thread_reporters.clear()
    loader_workers.parent_process = loader_workers.own_process
    facts.reset()
    probes.reset()


def _stop() -> None:
    for reporter in _reporters():
        reporter.ask_to_stop()
    with contextlib.suppress(Exception, KeyboardInterrupt):  # the job is ending anyway
        for reporter in _reporters():
            reporter.stop()


def _reporters() -> list[Reporter]:
    return [each for each in (*_thread_reporters.copy().values(), _reporter) if each is not None]
