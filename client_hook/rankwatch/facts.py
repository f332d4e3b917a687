"""The counters that the job's threads bump and the background thread reads.

There are no locks here: a lock could block training, or be inherited, held, by a forked child.
Whatever the background thread iterates over is replaced whole or copied in one call.
"""

from __future__ import annotations

import collections
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from rankwatch.encoding import clip

if TYPE_CHECKING:
    from rankwatch.calls import Call
    from rankwatch.passes import PassRecord
    from rankwatch.protocol import Group, Op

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

    def read(self) -> int:
        return self.count

    def is_destroyed(self) -> bool:
        return False


class Facts:
    def __init__(self) -> None:
        self.gaps: dict[str, str] = {}
        self.versions: dict[str, str] = {}
        self.reset()

    def reset(self) -> None:
        """Forget the counts. A forked child starts here, whether or not it becomes a rank."""
        self.training_thread = threading.get_ident()
        #: Rank, world size and rendezvous address, once a framework has said what they are.
        self.placement: tuple[int, int, str] | None = None

        self.steps = 0
        self.batches = 0
        self.data_s = 0.0
        self.gc_s = 0.0
        #: Progress that no other counter shows, such as a group that has finished forming.
        self.milestones = 0

        self.lanes: tuple[Lane, ...] = ()
        self.passes: collections.deque[PassRecord] = collections.deque()
        self.calls: collections.deque[Call] = collections.deque(maxlen=KEPT_CALLS)
        self.unfinished: dict[int, Call] = {}
        self.issued: dict[str, int] = {}
        self.firsts: collections.deque[Op] = collections.deque(maxlen=16)
        #: Elements that the job's own code has reduced or broadcast.
        self.exchanged = 0

        #: Asks for a report now: what has just happened may be followed by an abort.
        self.hurry: Callable[[], None] = lambda: None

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
        """Record an error of our own. It never reaches the job; the dashboard shows it."""
        self.gaps.setdefault(probe, clip(f"The {probe} probe failed: {error!r}"))


facts = Facts()
