"""Thousands of simulated ranks that speak the real wire protocol over real WebSockets.

    with Crowd(server.url, 4096, ranks_per_connection=256) as crowd:
        crowd.stall(2917)

The job is one synchronous loop: draw a batch, all_reduce, step. Its counters follow from the
clock, so a report is encoded once for all the ranks that are alike, and then costs only its send.
"""

import asyncio
import contextlib
import functools
import json
import math
import threading
import time
import uuid
from urllib.parse import urlencode

from websockets.asyncio.client import connect
from websockets.exceptions import WebSocketException

from rankwatch import protocol as wire
from rankwatch.encoding import encode
from tests.harness.processes import PATIENCE_S, wait_until

LANE = "world"
QUIET_S = 0.8
MAX_SLOTS = 100
CONNECTING_AT_ONCE = 64
#: The part of a step at which a rank enters its all_reduce; the peers of a slow rank are early.
ON_TIME, EARLY = 0.95, 0.4


def _own(line, function, code, file="train.py"):
    return wire.Frame(f"/home/ada/llm/{file}", line, function, code, own=True)


def _library(file, line, function):
    return wire.Frame(f"/usr/lib/python3/site-packages/torch/{file}", line, function)


_MAIN = _own(96, "<module>", "train(model, loader)")
_LOOP = _own(41, "train", "for batch in loader:")
_BACKWARD = _own(44, "train", "loss.backward()")
_BARRIER = _own(52, "train", "dist.barrier()")
_LOCK = _own(77, "read_index", "with index_lock:", "shards.py")
_IN_BACKWARD = [_MAIN, _BACKWARD, _library("_tensor.py", 625, "backward")]
_IN_BARRIER = [_MAIN, _BARRIER, _library("distributed/distributed_c10d.py", 4811, "barrier")]
_IN_LOCK = [_MAIN, _own(43, "train", "loss = model(lookup(batch))"), _LOCK]


class Crowd:
    """One job. ``short`` is (rank, its loader's length); ``slow`` is a rank that is always last."""

    def __init__(
        self,
        url,
        world_size,
        *,
        job=None,
        ranks_per_connection=256,
        ranks_per_host=8,
        host_prefix="node",
        step_s=0.25,
        first_step=0,
        length=320_291,
        short=None,
        slow=None,
        timeout_s=1800.0,
    ):
        self.name = job or f"crowd-{uuid.uuid4().hex[:6]}"
        self.world_size = world_size
        #: The run's id, once the server has named it.
        self.run = None
        self.reports_sent = 0
        self._url = f"ws{url.removeprefix('http')}/api/v1/ingest?{urlencode({'job': self.name})}"
        self._launch = uuid.uuid4().hex
        self._per_connection, self._per_host = ranks_per_connection, ranks_per_host
        self._host_prefix = host_prefix
        self._step_s, self._length, self._timeout_s = step_s, length, timeout_s
        self._began_at = time.time() - first_step * step_s
        self._roles = {} if slow is None else {slow: "slow"}
        self._has_straggler = slow is not None
        #: The step whose all_reduce never completes.
        self._stop_step = math.inf
        if short is not None:
            rank, self._stop_step = short
            self._roles[rank] = "short"
        self._interval_s = 1.0
        self._wants = {}
        self._body = functools.lru_cache(256)(self._encode_body)
        self._closing = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._play()), daemon=True)

    def __enter__(self):
        self._thread.start()
        try:
            wait_until(lambda: self.run, f"the server to name the run of {self.name}")
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.kill()

    def kill(self):
        """Every rank goes at once, with no goodbye."""
        self._closing.set()
        self._thread.join(PATIENCE_S)

    def stall(self, rank):
        """From the next step on, that rank sits on a lock and all others wait for it."""
        self._roles[rank] = "stalled"
        self._stop_step = int((time.time() - self._began_at) / self._step_s) + 1

    async def _play(self):
        gate = asyncio.Semaphore(CONNECTING_AT_ONCE)
        everyone, size = range(self.world_size), self._per_connection
        tasks = [
            asyncio.create_task(self._keep_connected(everyone[first : first + size], gate))
            for first in everyone[::size]
        ]
        await asyncio.to_thread(self._closing.wait)
        for task in tasks:
            task.cancel()
        for outcome in await asyncio.gather(*tasks, return_exceptions=True):
            if isinstance(outcome, Exception):
                raise outcome

    async def _keep_connected(self, ranks, gate):
        while True:
            with contextlib.suppress(OSError, asyncio.TimeoutError, WebSocketException):
                async with gate:
                    socket = await connect(
                        self._url, proxy=None, compression=None, ping_interval=None
                    )
                listening = asyncio.create_task(self._listen(socket))
                try:
                    await self._speak(socket, ranks)
                finally:
                    listening.cancel()
                    socket.transport.abort()
            await asyncio.sleep(0.5)

    async def _listen(self, socket):
        with contextlib.suppress(WebSocketException):
            async for text in socket:
                reply = wire.Reply(**json.loads(text))
                self.run = reply.run or self.run
                self._interval_s = reply.interval_s or self._interval_s
                if reply.want:
                    self._wants[reply.rank] = reply.want

    async def _speak(self, socket, ranks):
        for rank in ranks:
            await socket.send(encode(wire.Message(hello=self._hello(rank))))
        slot, told = int(time.time() / wire.SLOT_S), {}
        while True:
            since, slot = slot, int(time.time() / wire.SLOT_S)
            stopped = self._quiet_s(slot * wire.SLOT_S) > QUIET_S
            for rank in ranks:
                in_full = self._wants.pop(rank, None) is not None or told.get(rank) != stopped
                told[rank] = stopped
                body = self._body(self._roles.get(rank), since, slot, stopped, in_full)
                await socket.send(
                    b'{"report":{"rank":%d,"clock_s":%f,' % (rank, time.time()) + body
                )
            self.reports_sent += len(ranks)
            # Real ranks do not all report at the same instant.
            turn_s = self._interval_s * ranks[0] / self.world_size
            await asyncio.sleep(self._interval_s - (time.time() - turn_s) % self._interval_s)

    def _hello(self, rank):
        """The ranks' clock is the wall clock, so on loopback its slots are the server's."""
        return wire.Hello(
            wire.VERSION, f"{self._launch}-{rank}", self.name, self._launch, rank, self.world_size,
            time.time(), f"{self._host_prefix}{rank // self._per_host:03}", 1000 + rank, self.run,
        )  # fmt: skip

    def _quiet_s(self, at):
        return max(0.0, at - self._began_at - (self._stop_step + 1) * self._step_s)

    def _counters(self, role, at):
        """Steps taken, batches drawn and collectives issued."""
        step, part = divmod(max(0.0, at - self._began_at) / self._step_s, 1)
        if step >= self._stop_step:
            step = self._stop_step
            return step, step + (role != "short"), step + (role != "stalled")
        arrival = EARLY if self._has_straggler and role != "slow" else ON_TIME
        return int(step), int(step) + 1, int(step) + (part >= arrival)

    def _encode_body(self, role, since, slot, stopped, in_full):
        """A report without its rank and its clock."""
        now = slot * wire.SLOT_S
        steps, batches, issued = self._counters(role, now)
        quiet_s = self._quiet_s(now)
        frames = _IN_BACKWARD
        activity = wire.Activity(where=_BACKWARD)
        if stopped:
            frames = {"stalled": _IN_LOCK, "short": _IN_BARRIER}.get(role, _IN_BACKWARD)
            where = next(frame for frame in reversed(frames) if frame.own)
            doing = "lock" if role == "stalled" else "communicating"
            activity = wire.Activity(doing, False, quiet_s, where)
        report = wire.Report(
            0, 0, steps, batches, {LANE: issued}, quiet_s, self._step_s, 0.1 * steps * self._step_s,
            activity=activity, pulse=self._pulse(role, since, slot), evidence_holds=stopped,
            passes=[self._pass(role, steps, batches)],
        )  # fmt: skip
        if in_full:
            members = [(0, self.world_size, 1)]
            report.groups = [wire.Group(LANE, "0", members, "gloo", "", self._timeout_s)]
            report.stacks = [wire.Stack("MainThread", frames, "training")]
            report.versions = {"python": "3.12.4", "torch": "2.13.0"}
            report.evidence = self._evidence(role, steps, issued, quiet_s if stopped else None)
        return encode(wire.Message(report=report)).removeprefix(b'{"report":{"rank":0,"clock_s":0,')

    def _pulse(self, role, since, slot):
        slots = range(max(since, slot - MAX_SLOTS), slot)
        if not slots:
            return None
        readings = [self._counters(role, wire.slot_time(each)) for each in slots]
        steps, batches, issued = map(list, zip(*readings, strict=True))
        return wire.Pulse(slots[0], steps, batches, {LANE: issued})

    def _pass(self, role, steps, batches):
        length = self._stop_step if role == "short" else self._length
        return wire.Pass(
            0, 0, dataset="TokenShards", size=32 * length, length=length, batch_size=32,
            site=_LOOP, position=batches, finished=steps,
            state="exhausted" if steps >= length else "open", start={LANE: 0},
            rhythms={LANE: wire.Rhythm(steps, steps, [(1, 1, steps)])} if steps else {},
        )  # fmt: skip

    def _evidence(self, role, steps, issued, waited_s):
        def op(number, state, age_s):
            return wire.Op(
                LANE, LANE, number, "all_reduce", state, age_s, self._timeout_s, [[26_214_400]],
                "float32", site=_BACKWARD, awaited=state == "pending",
            )  # fmt: skip

        recent = [
            op(number, "done", (waited_s or 0.0) + (steps + 1 - number) * self._step_s)
            for number in range(max(1, steps - 2), steps + 1)
        ]
        pending = [op(issued, "pending", waited_s)] if waited_s and issued > steps else []
        if pending and role == "short":
            barrier = pending[0]
            barrier.name, barrier.shapes, barrier.dtype = "barrier", [], None
            barrier.site = _BARRIER
        return wire.Evidence(pending, recent + pending, {LANE: issued})
