"""The two ways from a simulated job's recorder to a verdict: live reports, and files."""

import json
import pickle
from collections import Counter

from rankwatch import recording
from rankwatch.encoding import encode, spans
from rankwatch.protocol import VERSION, Activity, Group, Hello, Message, Report, message_channel
from rankwatch_server.dumps.analysis import analyse
from rankwatch_server.live.decoding import decode
from rankwatch_server.live.registry import Registry
from rankwatch_server.settings import Settings
from tests.simulation.nccl import EPOCH_NS

START = EPOCH_NS / 1e9


def live(job, seconds=15, stopped_in="lock"):
    """Every alert that fires while the ranks report the state in which they are stuck."""
    registry, fired = Registry(Settings()), []
    hellos = [Hello(VERSION, f"p{g.rank}", "job", "", g.rank, job.world_size, 0) for g in job.gpus]
    seats = [registry.admit(hello, lambda reply: None, START) for hello in hellos]
    run = seats[0].run
    for elapsed_s in range(1, seconds + 1):
        for gpu, seat in zip(job.gpus, seats, strict=True):
            message = encode(Message(report=_report(job, gpu, elapsed_s, stopped_in)))
            run.receive(seat, decode(message).report, START + elapsed_s)
        fired += [each.alert for each in run.judge(START + elapsed_s) if each.event == "fired"]
        run.detail(START + elapsed_s)
    return [alert.finding for alert in fired]


def _report(job, gpu, elapsed_s, stopped_in):
    lanes, messages = Counter(), Counter()
    for call in (call for calls in gpu.queued() for call in calls):
        if call.peer is None:
            lanes[call.group] += 1
        else:
            messages[message_channel(call.group, *call.key[1])] += 1

    def group_of(entry):
        return (name := recording.group_name(entry)), job.members[name]

    read, issued = recording.read(
        job.dump(gpu.rank), group_of, EPOCH_NS + elapsed_s * 10**9, messages
    )
    doing = stopped_in if gpu.issued == gpu.cpu_stops_at else "device"
    busy = doing == "unknown"
    return Report(
        gpu.rank,
        elapsed_s,
        lanes=dict(lanes),
        quiet_s=elapsed_s,
        activity=Activity(doing, busy, 0 if busy else elapsed_s),
        evidence=recording.summarise([op for _, op in read], {**messages, **issued}),
        evidence_holds=True,
        groups=[Group(g, g, spans(job.members[g]), "nccl", on_device=True) for g in gpu.groups],
    )


def write(job, folder, name="nccl_trace_rank_{}", **options):
    for rank in range(job.world_size):
        dump = job.dump(rank, **options)
        data = json.dumps(dump).encode() if name.endswith(".json") else pickle.dumps(dump, 2)
        (folder / name.format(rank)).write_bytes(data)
    return folder


def from_files(job, folder, **options):
    return [alert.finding for alert in analyse(write(job, folder, **options)).run.book.firing]
