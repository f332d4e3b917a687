"""What the ranks of a simulated job report, as a function of the time.

The job is one synchronous loop: draw a batch, all_reduce, step. A report is encoded once for all
the ranks that are alike, so thousands of them cost little more than their sends.
"""

import functools
import math
import time
from dataclasses import dataclass

import msgspec

from rankwatch import protocol as wire
from rankwatch.reporting.size_limits import fit_evidence
from rankwatch.transport.encoding import encode

LANE = "world"
QUIET_S = 0.8
MAX_SLOTS = 100
#: The part of a step at which a rank enters its all_reduce; the peers of a slow rank are early.
ON_TIME, EARLY = 0.95, 0.4
TENSOR_RANKS = 8
#: Faults that stop the job. Each is named after the alert that it should raise.
HANGS = (
    "rank_exhausted", "collective_mismatch", "rank_gone", "rank_stalled", "comm_stalled",
    "timeout_near",
)  # fmt: skip
_ABSENT = ("rank_gone", "rank_stalled", "timeout_near")


def _own(line, function, code, file="train.py"):
    return wire.Frame(f"/home/me/llm/{file}", line, function, code, own=True)


def _library(file, line, function):
    return wire.Frame(f"/usr/lib/python3/site-packages/torch/{file}", line, function)


_MAIN = _own(96, "<module>", "train(model, loader)")
_INIT = _own(90, "<module>", "dist.init_process_group()")
_LOOP = _own(41, "train", "for batch in loader:")
_BACKWARD = _own(44, "train", "loss.backward()")
_BARRIER = _own(52, "train", "dist.barrier()")
_LOCK = _own(77, "read_index", "with index_lock:", "shards.py")
_IN_BACKWARD = [_MAIN, _BACKWARD, _library("_tensor.py", 625, "backward")]
_IN_BARRIER = [_MAIN, _BARRIER, _library("distributed/distributed_c10d.py", 4811, "barrier")]
_CULPRITS_STACKS = {
    "rank_exhausted": _IN_BARRIER,
    "collective_mismatch": _IN_BARRIER,
    "rank_stalled": [_MAIN, _own(43, "train", "loss = model(lookup(batch))"), _LOCK],
    "timeout_near": [_MAIN, _own(48, "train", "torch.save(state, path)")],
}


@dataclass(eq=False)
class Fault:
    kind: str
    rank: int | None
    step: int
    at: float
    until: float = math.inf


class Script:
    """``short`` is (rank, its loader's length); ``slow`` is a rank that is always last.

    With ``groups``, each rank is also in a tensor-parallel and a data-parallel group. With
    ``bulky``, its evidence is about as large as the hook lets it be.
    """

    def __init__(
        self,
        world_size,
        *,
        step_s=0.25,
        first_step=0,
        length=320_291,
        short=None,
        slow=None,
        timeout_s=1800.0,
        started=True,
        groups=False,
        bulky=False,
    ):
        self.world_size, self.timeout_s = world_size, timeout_s
        self._step_s, self._first_step, self._length = step_s, first_step, length
        self._short, self._slow, self._groups, self._bulky = short, slow, groups, bulky
        self._launched_at, self._began_at = time.time(), math.inf
        self._faults, self.special = [], set()
        self._body = functools.lru_cache(256)(self._encode_body)
        self._pulse = functools.lru_cache(1024)(self._encode_pulse)
        if started:
            self.start()

    def start(self):
        """Until now the ranks have been in init_process_group."""
        now = time.time()
        self._began_at = now - self._first_step * self._step_s
        if self._slow is not None:
            self._add(Fault("straggler", self._slow, 0, 0.0))
        if self._short is not None:
            rank, step = self._short
            self._add(Fault("rank_exhausted", rank, step, self._began_at + step * self._step_s))

    def begin(self, kind, rank=None):
        """From the next step on. Gives the time at which that is."""
        now = time.time()
        job_s, _ = self._job_time(now)
        step = int(job_s / self._step_s) + 1
        fault = Fault(kind, rank, step, now + step * self._step_s - job_s)
        self._add(fault)
        return fault.at

    def recover(self):
        now = time.time()
        for fault in self._faults:
            if fault.at <= now < fault.until and fault.kind != "out_of_step":
                fault.until = now
        self._forget()

    def set_timeout(self, timeout_s):
        self.timeout_s = timeout_s
        self._forget()

    def _add(self, fault):
        self.special = self.special | {fault.rank}
        self._faults = sorted([*self._faults, fault], key=lambda each: each.at)
        self._forget()

    def _forget(self):
        self._body.cache_clear()
        self._pulse.cache_clear()

    def phase(self, at):
        """A rank reports at once, and in full, when this changes."""
        if at < self._began_at:
            return "starting"
        _, hang = self._job_time(at)
        return hang if hang and self._quiet_s(hang, at) > QUIET_S else None

    def report(self, rank, since, slot, phase, *, in_full=False, clock=(0.0, 0.0), last=False):
        """``clock`` is how early the rank reads its counters, and its doubt about that."""
        role = rank if rank in self.special else None
        body = self._body(role, int(time.time() / wire.SLOT_S), phase, in_full, last)
        if since < slot:
            pulse = self._pulse(role, max(since, slot - MAX_SLOTS), slot, clock[0])
            body = b'"pulse":{"doubt_s":%.2f,' % clock[1] + pulse + body
        if self._groups:
            first, place = rank - rank % TENSOR_RANKS, rank % TENSOR_RANKS
            body = body.replace(b"@tensor", b"t%d" % first).replace(b"@data", b"d%d" % place)
            if in_full:
                body = body.replace(b"[-1,0,1]", b"[%d,%d,1]" % (first, first + TENSOR_RANKS))
                body = body.replace(b"[-2,", b"[%d," % place)
        return b'{"report":{"rank":%d,"clock_s":%.4f,' % (rank, time.time()) + body

    def _job_time(self, at):
        """Seconds of training by then, and the fault in which the job hangs."""
        job_s = max(0.0, at - self._began_at)
        for fault in self._faults:
            if fault.kind in HANGS and job_s >= fault.step * self._step_s:
                if at < fault.until:
                    return fault.step * self._step_s, fault
                job_s -= max(0.0, fault.until - fault.at - ON_TIME * self._step_s)
        return job_s, None

    def _quiet_s(self, hang, at):
        return max(0.0, at - hang.at - self._step_s) if hang else 0.0

    def _active(self, kind, at):
        return next((f for f in self._faults if f.kind == kind and f.at <= at < f.until), None)

    def _skipped(self, rank, at):
        fault = self._active("out_of_step", at)
        return fault if fault and fault.rank == rank else None

    def _counters(self, rank, at):
        """Steps taken, batches drawn and each lane's count."""
        if at < self._began_at:
            return 0, 0, {}
        job_s, hang = self._job_time(at)
        if hang:
            own = hang.kind if hang.rank == rank is not None else None
            step, drawn, entered = hang.step, own != "rank_exhausted", own not in _ABSENT
        else:
            slow = self._active("straggler", at)
            step, part = divmod(job_s / self._step_s, 1)
            arrival = EARLY if slow and slow.rank != rank else ON_TIME
            step, drawn, entered = int(step), True, part >= arrival
        lanes = {LANE: step + entered} | self._other_lanes(step + 1)
        return step, step + drawn + bool(self._skipped(rank, at)), lanes

    def _other_lanes(self, batches):
        return {"@tensor": 4 * batches, "@data": 2 * batches} if self._groups else {}

    def _encode_body(self, rank, _slot, phase, in_full, last):
        """A report without its rank, its clock and its pulse. It serves for one slot."""
        now = time.time()
        steps, batches, lanes = self._counters(rank, now)
        report = wire.Report(0, 0, steps, batches, lanes, ending=wire.Ending() if last else None)
        if phase == "starting":
            frames = self._starting(report, now, in_full)
        else:
            frames = self._training(report, rank, now, phase, in_full)
        if in_full:
            report.stacks = [wire.Stack("MainThread", self._deepened(frames), "training")]
            report.versions = {"python": "3.12.4", "torch": "2.13.0"}
        return encode(wire.Message(report=report)).removeprefix(b'{"report":{"rank":0,"clock_s":0,')

    def _starting(self, report, now, in_full):
        waited_s = report.quiet_s = round(now - self._launched_at, 2)
        report.activity = wire.Activity("communicating", False, waited_s, _INIT)
        report.evidence_holds = True
        if in_full:
            op = wire.Op("start", "start", 1, "init_process_group", "pending", waited_s)
            op.timeout_s, op.site, op.awaited = self.timeout_s, _INIT, True
            report.evidence = wire.Evidence([op], [op], {"start": 1})
        return [_INIT]

    def _training(self, report, rank, now, hang, in_full):
        own = hang.kind if hang and hang.rank == rank is not None else None
        frames = _CULPRITS_STACKS.get(own, _IN_BACKWARD)
        where = next(frame for frame in reversed(frames) if frame.own)
        report.quiet_s = quiet_s = round(self._quiet_s(hang, now), 2)
        report.step_s, report.data_s = self._step_s, round(0.1 * report.steps * self._step_s, 3)
        report.activity, report.evidence_holds = wire.Activity(where=where), bool(hang)
        if hang and own != "timeout_near":
            doing = "lock" if own == "rank_stalled" else "communicating"
            report.activity = wire.Activity(doing, False, quiet_s, where)
        if fault := self._active("not_syncing", now):
            steps, age_s = report.steps - fault.step, round(now - fault.at, 2)
            report.unsynced = wire.Unsynced(steps, age_s, "bypassed", "Transformer", _BACKWARD)
        if in_full or not hang:
            report.passes = [self._pass(report, rank, now, own == "rank_exhausted")]
        if in_full:
            report.groups = self._describe_groups()
            report.evidence = self._evidence(report, own, hang)
        return frames

    def _encode_pulse(self, rank, since, slot, early_s):
        instants = (wire.slot_time(each) - early_s for each in range(since, slot))
        steps, batches, lanes = zip(*(self._counters(rank, at) for at in instants), strict=True)
        counts = {lane: [each.get(lane, 0) for each in lanes] for lane in lanes[-1]}
        pulse = {"slot": since, "steps": steps, "batches": batches, "lanes": counts}
        return msgspec.json.encode(pulse)[1:] + b","

    def _pass(self, report, rank, now, exhausted):
        length = self._short[1] if self._short and self._short[0] == rank else self._length
        steps = finished = report.steps
        beats = [(1, 1, steps)]
        if skip := self._skipped(rank, now):
            finished, since = steps + 1, steps - skip.step
            beats = [
                (1, 1, skip.step),
                *[(2, 1, 1)] * (since > 0),
                *[(1, 1, since - 1)] * (since > 1),
            ]
        rhythms = {LANE: wire.Rhythm(sum(every * n for every, _, n in beats), steps, beats)}
        for lane, ops in self._other_lanes(1).items():
            scaled = [(every, ops, times) for every, _, times in beats]
            rhythms[lane] = wire.Rhythm(rhythms[LANE].batch, ops * steps, scaled)
        return wire.Pass(
            0, 0, dataset="TokenShards", size=32 * length, length=length, batch_size=32,
            site=_LOOP, position=report.batches, finished=finished,
            state="exhausted" if exhausted else "open", start=dict.fromkeys(rhythms, 0),
            rhythms=rhythms if steps else {},
        )  # fmt: skip

    def _describe_groups(self):
        spans = {LANE: (0, self.world_size, 1)}
        if self._groups:
            spans |= {"@tensor": (-1, 0, 1), "@data": (-2, self.world_size, TENSOR_RANKS)}
        return [
            wire.Group(lane, "0" if lane == LANE else lane, [span], "gloo", "", self.timeout_s)
            for lane, span in spans.items()
        ]

    def _evidence(self, report, own, hang):
        def op(number, state, age_s):
            return wire.Op(
                LANE, LANE, number, "all_reduce", state, age_s, self.timeout_s, [[26_214_400]],
                "float32", site=_BACKWARD, awaited=state == "pending",
            )  # fmt: skip

        steps, issued = report.steps, report.lanes[LANE]
        kept = 32 if self._bulky and hang else 3
        recent = [
            op(number, "done", round(report.quiet_s + (steps + 1 - number) * self._step_s, 3))
            for number in range(max(1, steps + 1 - kept), steps + 1)
        ]
        pending = [op(issued, "pending", report.quiet_s)] if hang and issued > steps else []
        if _CULPRITS_STACKS.get(own) is _IN_BARRIER:
            barrier = pending[0]
            barrier.name, barrier.shapes, barrier.dtype = "barrier", [], None
            barrier.site = _BARRIER
        return fit_evidence(wire.Evidence(pending, recent + pending, report.lanes), self.world_size)

    def _deepened(self, frames):
        layers = [_library("nn/modules/module.py", 1700 + n, "_call_impl") for n in range(60)]
        return [frames[0], *layers, *frames[1:]] if self._bulky else frames
