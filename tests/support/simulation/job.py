"""Runs the ranks' scripts, and completes an operation once all of its members have entered it."""

import random
import uuid
from collections import defaultdict

from rankwatch.protocol import Ending, Error
from tests.support.simulation.hook import Hook
from tests.support.simulation.rank import Issued, Rank


class SimulatedJob:
    def __init__(
        self, script, world_size, *, now, name="job", step_s=0.05, timeout_s=600.0, seed=0,
        backend="gloo", peers_raise=False,
    ):  # fmt: skip
        """With ``peers_raise``, an operation fails once a member is gone, as on gloo."""
        self.now, self.name, self.world_size = now, name, world_size
        self.step_s, self.timeout_s, self.backend = step_s, timeout_s, backend
        self.launch = uuid.uuid4().hex
        self.network_is_down = False
        self._peers_raise = peers_raise
        self.ranks = [Rank(number, self) for number in range(world_size)]
        skews = random.Random(seed)
        self.hooks = [Hook(rank, skews.uniform(-1e4, 1e4)) for rank in self.ranks]
        self.actions = [None] * world_size
        self._scripts = [script(rank) for rank in self.ranks]
        self._entered = defaultdict(list)

    def advance(self, now):
        self.now = now
        for hook in self.hooks:
            hook.sample()
        while sum(map(self._resume, self.ranks)):
            pass

    def _resume(self, rank):
        action = self.actions[rank.number]
        if rank.ending or rank.killed or rank.frozen:
            return False
        if isinstance(action, Issued) and action.op.state != "done":
            self._fail_if_hopeless(rank, action)
            return False
        if not isinstance(action, Issued) and action is not None and action.until > self.now + 1e-4:
            return False
        action = self.actions[rank.number] = next(self._scripts[rank.number], None)
        if action is None:
            rank.ending = Ending()
        elif isinstance(action, Issued):
            self._enter(action)
        return True

    def _enter(self, issued):
        key = issued.op.channel, issued.op.number
        entered = self._entered[key]
        entered.append(issued)
        if len(entered) < len(issued.members) or self.network_is_down:
            return
        if issued.op.peer is not None or len({(e.op.name, str(e.op.shapes)) for e in entered}) == 1:
            for each in self._entered.pop(key):
                each.op.state = "done"

    def _fail_if_hopeless(self, rank, issued):
        gone = self._peers_raise and any(
            self.ranks[member].ending or self.ranks[member].killed for member in issued.members
        )
        if gone or self.now - issued.at >= self.timeout_s:
            issued.op.state = "failed"
            rank.error = Error("RuntimeError", "Connection closed by peer", "peer", issued.op.site)
            rank.ending = Ending(1)
