"""A job on simulated GPUs, run until it is stuck, and dumps like those of ProcessGroupNCCL.

This serves the reader of files, at sizes that the stand-ins for NCCL cannot run.

As on NCCL, a CPU queues its whole step and then waits for its device, which runs the queue in
order. A send blocks no device unless it is part of a batch.
"""

import itertools
from collections import Counter, defaultdict
from dataclasses import dataclass, field

EPOCH_NS = 1_800_000_000 * 10**9


@dataclass(eq=False)
class Call:
    group: str
    title: str
    size: int = 4096
    peer: int | None = None
    #: Shared with the calls that complete this one.
    key: tuple = ()
    reached: bool = False
    done: bool = False


@dataclass
class Gpu:
    rank: int
    #: Each item is the calls that are launched together, or None for a wait for the device.
    program: list
    issued: int = 0
    executed: int = 0
    cpu_stops_at: int | None = None
    device_stops_at: int | None = None
    #: From here on the device runs what is queued, but none of it is ever marked as finished.
    errs_at: int | None = None
    groups: list = field(default_factory=list)

    def queued(self):
        return [calls for calls in self.program[: self.issued] if calls]


class NcclJob:
    def __init__(self, tensor, pipeline, data, *, batched=False, timed=False, steps=3):
        self.world_size = tensor * pipeline * data
        self.batched, self.timed, self.network_fails_at = batched, timed, None
        self.members = {"0": list(range(self.world_size))}
        self._shape = pipeline, data, tensor
        places = list(itertools.product(*map(range, self._shape)))
        self.gpus = [Gpu(rank, [], groups=["0"]) for rank in range(self.world_size)]
        for axis in (2, 0, 1):
            rows = defaultdict(list)
            for rank, place in enumerate(places):
                rows[place[:axis] + place[axis + 1 :]].append(rank)
            for ranks in rows.values():
                self.members[name := str(len(self.members))] = ranks
                for rank in ranks:
                    self.gpus[rank].groups.append(name)
        for gpu in self.gpus:
            gpu.program = [calls for _ in range(steps) for calls in self._step(gpu)]

    def _step(self, gpu):
        _, tensor, pipeline, data = gpu.groups
        stages = self.members[pipeline]
        stage = stages.index(gpu.rank)
        before, after = stages[:stage][-1:], stages[stage + 1 :][:1]
        for source, target in [(before, after)] * 2 + [(after, before)] * 2:
            for peer in source:
                yield [Call(pipeline, "recv", peer=peer) for _ in range(1 + self.batched)]
            if len(self.members[tensor]) > 1:
                yield [Call(tensor, "_all_gather_base")]
            if len(self.members[data]) > 1:
                yield [Call(data, "all_to_all", size=1000 + gpu.rank)]
            if len(self.members[tensor]) > 1:
                yield [Call(tensor, "_reduce_scatter_base")]
            for peer in target:
                yield [Call(pipeline, "send", peer=peer) for _ in range(1 + self.batched)]
        yield [Call(data, "all_reduce")]
        yield [Call("0", "all_reduce", size=1)]
        yield None

    def run(self):
        entered = defaultdict(list)
        for gpu in self.gpus:
            self._number(gpu)
        while sum(self._advance(gpu, entered) for gpu in self.gpus):
            pass
        return self

    def _number(self, gpu):
        counts = Counter()
        for calls in filter(None, gpu.program):
            for call in calls:
                route = (gpu.rank, call.peer)[:: 1 if call.title == "send" else -1]
                channel = call.group, None if call.peer is None else route
                counts[channel] += 1
                call.key = *channel, counts[channel]

    def _advance(self, gpu, entered):
        before = gpu.issued, gpu.executed
        while gpu.issued < len(gpu.program) and gpu.issued != gpu.cpu_stops_at:
            seen = gpu.executed if gpu.errs_at is None else min(gpu.executed, gpu.errs_at)
            if gpu.program[gpu.issued] is None and seen < gpu.issued:
                break
            gpu.issued += 1
        moved = False
        while gpu.executed < gpu.issued and gpu.executed != gpu.device_stops_at:
            calls = gpu.program[gpu.executed] or []
            for call in calls:
                moved |= self._enter(call, entered)
            passes = calls and calls[0].title == "send" and not self.batched
            if not passes and not all(call.done for call in calls):
                break
            gpu.executed += 1
        return moved or before != (gpu.issued, gpu.executed)

    def _enter(self, call, entered):
        if call.reached:
            return False
        call.reached = True
        entered[call.key].append(call)
        calls, needed = entered[call.key], len(self.members[call.group])
        forms = {(each.title, each.title == "all_to_all" or each.size) for each in calls}
        if call.key != self.network_fails_at and (
            len(calls) == 2 if call.peer is not None else (len(calls), len(forms)) == (needed, 1)
        ):
            for each in calls:
                each.done = True
        return True

    def dump(self, rank, *, only_active=False, ring=2000):
        gpu, entries, statuses = self.gpus[rank], [], {}
        counts = defaultdict(lambda: [0, 0])
        for index, calls in enumerate(gpu.program[: gpu.issued]):
            if not calls:
                continue
            first, is_p2p = calls[0], calls[0].peer is not None
            counts[first.group][is_p2p] += 1
            done = all(c.done for c in calls) and (gpu.errs_at is None or index < gpu.errs_at)
            started = self.timed and first.reached
            state = "completed" if done else "started" if started else "scheduled"
            batch = self.batched and is_p2p
            parts = [(self._title(rank, c), c.size, "scheduled" if batch else state) for c in calls]
            for title, size, each_state in parts + [("coalesced", None, state)] * batch:
                entry = self._entry(gpu, first, title, size, each_state, len(entries))
                entry["collective_seq_id"], entry["p2p_seq_id"] = counts[first.group]
                entries.append(entry)
            number = counts[first.group][is_p2p]
            status = statuses.setdefault(str(entry["pg_id"]), {"last_completed_collective": -1})
            status["last_enqueued_collective"] = number
            if done:
                status["last_completed_collective"] = number
        used = [name for name in gpu.groups if name in counts]
        return {
            "version": "2.10",
            "nccl_version": "2.27.3",
            "pg_config": {
                name: {"name": name, "desc": "undefined", "ranks": str(self.members[name])}
                for name in used
            },
            "pg_status": statuses,
            "entries": [e for e in entries[-ring:] if not (only_active and e["retired"])],
        }

    def _title(self, rank, call):
        if call.peer is None:
            return call.title
        own, other = map(self.members[call.group].index, (rank, call.peer))
        return f"{call.title} {own}{'->' if call.title == 'send' else '<-'}{other}"

    def _entry(self, gpu, call, title, size, state, record_id):
        sizes = [] if size is None else [[size]]
        return {
            "record_id": record_id,
            "pg_id": gpu.groups.index(call.group),
            "process_group": (call.group, "undefined"),
            "profiling_name": f"nccl:{title}",
            "time_created_ns": EPOCH_NS + record_id * 10**6,
            "input_sizes": sizes,
            "input_dtypes": ["BFloat16"] * len(sizes),
            "output_sizes": sizes,
            "output_dtypes": ["BFloat16"] * len(sizes),
            "state": state,
            "retired": state == "completed",
            "timeout_ms": 600_000,
            "is_p2p": call.peer is not None,
        }
