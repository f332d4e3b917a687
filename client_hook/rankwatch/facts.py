"""The counters that the job's threads bump and the background thread reads.

There are no locks here: a lock could block training, or be inherited, held, by a forked child.
Whatever the background thread iterates over is replaced whole or copied in one call.
"""

from __future__ import annotations

import collections
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from rankwatch import interrupts, options
from rankwatch.originals import thread
from rankwatch.terminal import debug
from rankwatch.transport.encoding import clip
from rankwatch.transport.isolation import own_threads

if TYPE_CHECKING:
    from rankwatch.protocol import DataPrint, Ending, Error, Group, NotFinite, Op, Unshuffled
    from rankwatch.state.calls import Call
    from rankwatch.state.loader_passes import PassRecord
    from rankwatch.state.pass_starts import PassStart, Repeats
    from rankwatch.state.series import SeriesRecord
    from rankwatch.state.timesheet import Timesheet

T = TypeVar("T")

MAX_LANES = 64
KEPT_PASSES = 16
KEPT_CALLS = 64


class Lane:
    """A count of operations that this rank shares with others, which should all agree on it."""

    def __init__(self, key: str, group: Group | None = None) -> None:
        self.key = key
        self.group = group
        self.count = 0
        self.background = False
        #: The framework keeps the count, and ``read`` fetches it.
        self.counted = False
        #: The last call that Python made on it.
        self.last: Call | None = None

    def read(self) -> int:
        return self.count

    def is_destroyed(self) -> bool:
        return False


class Facts:
    """All that is known of one rank."""

    def __init__(self) -> None:
        self.gaps: dict[str, str] = {}
        self.versions: dict[str, str] = {}
        #: Under the audit: the calls of all_reduce since the last backward pass began, and what
        #: takes in the numbers that the device has delivered.
        self.reductions: collections.deque[Call] | None = None
        self.collect_audit: Callable[[], None] | None = None
        self.reset()

    def reset(self) -> None:
        """Forget the counts. A forked child starts here once it becomes a rank."""
        self.training_thread = thread.get_ident()
        #: Rank, world size and rendezvous address, once a framework has said what they are.
        self.placement: tuple[int, int, str] | None = None
        #: Some of this process's threads are ranks, so it is none itself.
        self.hosts_ranks = False
        #: How a rank that is a thread has ended.
        self.outcome: tuple[Ending, Error | None] | None = None

        self.steps = 0
        self.batches = 0
        self.data_s = 0.0
        #: The count of batches at the last step, and at the one before.
        self.stepped_at = self.stepped_before = 0
        #: Progress that no other counter shows, such as a group that has finished forming.
        self.milestones = 0
        #: How often the device has been seen to finish operations.
        self.completions = 0

        self.lanes: tuple[Lane, ...] = ()
        self.passes: collections.deque[PassRecord] = collections.deque()
        self.calls: collections.deque[Call] = collections.deque(maxlen=KEPT_CALLS)
        self.unfinished: dict[int, Call] = {}
        self.issued: dict[str, int] = {}
        self.firsts: collections.deque[Op] = collections.deque(maxlen=16)
        #: Elements that the job's own code has reduced or broadcast.
        self.exchanged = 0

        self.timesheet: Timesheet | None = None
        self.step_offset: int | None = None
        self.pass_starts: tuple[PassStart, ...] = ()
        #: By the loader's number.
        self.orders: dict[int, Repeats] = {}
        self.series: tuple[SeriesRecord, ...] = ()
        self.data_print: DataPrint | None = None
        self.unshuffled: Unshuffled | None = None
        self.not_finite: NotFinite | None = None

        #: Asks for a report now: what has just happened may be followed by an abort.
        self.hurry: Callable[[], None] = lambda: None
        #: Work that the job's threads leave to the background thread, with its probe's name.
        self.chores: collections.deque[tuple[str, Callable[[], None]]] = collections.deque()
        #: A reading that only the training thread can take safely, at its next step.
        self.at_next_step: Callable[[], None] | None = None

        self.evened = 0
        self.shadowing = False
        self.phases: list[tuple[str, float, float | None]] = []

    def add_lane(self, lane: Lane) -> None:
        """Past the limit, keep the first lanes, which hold the world, and the newest."""
        lanes = (*self.lanes, lane)
        if len(lanes) > MAX_LANES:
            lanes = lanes[: MAX_LANES // 2] + lanes[MAX_LANES // 2 + 1 :]
        self.lanes = lanes

    def lane(self, key: str) -> Lane | None:
        for lane in self.lanes:
            if lane.key == key:
                return lane
        return None

    def failed(self, probe: str, error: BaseException) -> None:
        """Show an error of our own as a gap on the dashboard. One of the job's is raised again."""
        if thread.get_ident() not in own_threads:
            interrupts.pass_on(error)
        if probe not in self.gaps:
            self.gaps[probe] = clip(f"The {probe} probe failed: {error!r}")
            if options.is_on("RANKWATCH_DEBUG"):
                import traceback  # logging has imported it

                lines = traceback.format_exception(type(error), error, error.__traceback__)
                debug(f"the {probe} probe failed\n{''.join(lines)}")


class _FactsOfThread(Facts):
    """What ``facts`` turns into once a thread is a rank, so that other jobs pay nothing for it."""

    def __getattribute__(self, name: str) -> object:
        return getattr(current(), name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(current(), name, value)


facts = _of_process = Facts()
_thread = thread._local()


def guarded(probe: str, look: Callable[[], T]) -> T | None:
    """None if it raises, which shows as a gap."""
    try:
        return look()
    except Exception as error:
        facts.failed(probe, error)
        return None


def current() -> Facts:
    found: Facts = getattr(_thread, "facts", _of_process)
    return found


def adopt(own: Facts) -> None:
    """Make ``facts`` stand for these, on the calling thread."""
    global _of_process
    if own is not _of_process and own is not facts:
        if _of_process is facts:
            _of_process = Facts()
            _of_process.__dict__ = facts.__dict__
            facts.__class__ = _FactsOfThread
        _of_process.hosts_ranks = True
        _thread.facts = own
