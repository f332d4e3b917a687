"""What a rank and the server say to each other: one JSON object per WebSocket message.

The server derives its decoder from these classes, so they hold data and no behaviour. Fields
that have their default value are left out on the wire, and unknown fields are ignored, which is
how a field is added without a new ``VERSION``.

Reports carry state. Counters are cumulative, and times are ages or readings of the rank's own
monotonic clock, so a lost report costs resolution and the ranks' clocks may disagree.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

VERSION = 1

MAX_WORLD_SIZE = 262_144
MAX_TEXT = 4096
MAX_ITEMS = 4096
MAX_DIMENSIONS = 16

#: Ranks read their counters at the same instants, one in each slot of the server's clock.
SLOT_S = 0.1
#: A rank sends this much of its past on a new connection: twice the longest interval between
#: reports, and enough to bridge a server's restart.
BACKLOG_S = 20

Doing = Literal[
    "working",
    "communicating",
    "backward",
    "device",
    "loader",
    "lock",
    "thread",
    "child",
    "pool",
    "sleep",
    "polling",
    "debugger",
    "input",
    "io",
    "closing",
    "unknown",
]
Want = Literal["report", "stacks", "evidence"]


@dataclass
class Frame:
    """A line of code. It is ``own`` unless it is Python's or an installed package's."""

    file: str
    line: int
    function: str
    code: str = ""
    own: bool = False
    #: In a stopped training thread: the last line of the loop, and of the ``if``, that it is in.
    loop_end: int = 0
    if_end: int = 0


@dataclass
class Stack:
    """A thread or a loader worker, outermost frame first."""

    name: str
    frames: list[Frame]
    role: Literal["training", "thread", "worker"] = "thread"
    #: The script has ended, and Python waits for this thread.
    blocks_exit: bool = False


@dataclass
class Group:
    """Ranks that communicate. Every member derives the same ``id``."""

    id: str
    name: str
    #: Global ranks as the (start, stop, step) of ranges, so that a large world stays small.
    members: list[tuple[int, int, int]]
    backend: str = ""
    description: str = ""
    timeout_s: float | None = None
    #: Used by a helper thread, and so not paced by the training loop.
    background: bool = False
    destroyed: bool = False
    #: Its calls return once they are queued on an accelerator, so a count runs ahead of the work.
    on_device: bool = False
    #: How to give its members equally many batches, where ``even()`` cannot. Part of a sentence.
    remedy: str = ""
    #: No setting makes its recorder show when the device begins an operation.
    untimed: bool = False
    #: A DDP model exchanges its gradients on it.
    has_ddp: bool = False


@dataclass
class Op:
    """A collective, a send or a receive.

    A peer has entered it once that peer's ``Evidence.issued[channel]`` has reached ``number``.
    """

    group: str
    channel: str
    number: int
    name: str
    state: Literal["done", "pending", "failed"] = "done"
    age_s: float = 0.0
    timeout_s: float | None = None
    shapes: list[list[int]] = field(default_factory=list)
    dtype: str | None = None
    #: The global rank at the other end of a send or a receive.
    peer: int | None = None
    tag: int = 0
    root: int | None = None
    reduction: str | None = None
    site: Frame | None = None
    #: A thread is blocked in this operation, rather than having started it and moved on.
    awaited: bool = False
    background: bool = False
    #: Its place in its lane's count, where ``number`` is the recorder's and the two can be related.
    index: int | None = None
    #: Queued on an accelerator, which may not have reached it yet.
    on_device: bool = False
    #: It is behind an unfinished operation on that device.
    queued: bool = False
    #: The device has begun it. This is known only where the device's operations are timed.
    started: bool = False
    #: Not seen, but concluded from its group's count and from the stack.
    inferred: bool = False
    #: The tensor's name, where the framework has one.
    label: str = ""
    #: Its channel is apart from its group's count, which so says nothing of who has entered it.
    by_name: bool = False
    #: Programs launched since the last collective, where all ranks must launch equally many.
    markers: int | None = None
    #: The CPU is inside the call, where the backend makes a communicator or connects to its peers.
    connecting: bool = False
    #: It is its line's first call, made while an exception was being handled.
    in_handler: bool = False


@dataclass
class Evidence:
    """The costly facts, gathered when a rank stops advancing, ends, or is asked."""

    #: Each channel's oldest unfinished operation, oldest first.
    pending: list[Op] = field(default_factory=list)
    recent: list[Op] = field(default_factory=list)
    issued: dict[str, int] = field(default_factory=dict)
    #: The rank has drawn more batches since its last optimizer step than that step took.
    step_is_overdue: bool = False


@dataclass
class Rhythm:
    """How a lane's count grew over a pass, read whenever the loop came back for a batch."""

    #: The count last changed, to ``count``, over the batch with this number (from 1).
    batch: int
    count: int
    #: The latest runs of (batches between changes, size of the change, repeats), oldest first.
    beats: list[tuple[int, int, int]]


@dataclass
class Pass:
    """One iteration over a loader."""

    number: int
    loader: int
    epoch: int = 0
    name: str = ""
    dataset: str = ""
    size: int | None = None
    length: int | None = None
    batch_size: int | None = None
    workers: int = 0
    site: Frame | None = None
    position: int = 0
    #: Batches that the loop has come back from.
    finished: int = 0
    state: Literal["open", "exhausted", "abandoned"] = "open"
    #: Under ``Join`` or ``even()``, where unequal lengths do no harm.
    evened: bool = False
    #: The loop's own code deals with the end of the data: it cuts the pass short, or cycles.
    bounded: bool = False
    #: A loop over epochs runs it to its end each time; ``epochs`` times, where the source says.
    repeats: bool = False
    epochs: int | None = None
    #: Each lane's count at the first draw.
    start: dict[str, int] = field(default_factory=dict)
    rhythms: dict[str, Rhythm] = field(default_factory=dict)


@dataclass
class FileLock:
    """A lock on a file that the rank waits for."""

    path: str
    #: The pid of its holder and those of the holder's ancestors. Empty if it is not on this host.
    holders: list[int] = field(default_factory=list)


@dataclass
class Activity:
    """What the training thread is doing."""

    doing: Doing = "working"
    busy: bool = True
    idle_s: float = 0.0
    where: Frame | None = None
    #: Out of data, and answering its peers' collectives under ``Join``.
    shadowing: bool = False
    #: Whether it reads or writes, once it is quiet. An older hook does not say.
    does_io: bool | None = None
    lock: FileLock | None = None


@dataclass
class Phase:
    """A stretch of the job that the user has labelled."""

    name: str
    age_s: float = 0.0
    expect_s: float | None = None


@dataclass
class Pulse:
    """Counters at consecutive slots, starting with ``slot``."""

    slot: int
    steps: list[int] = field(default_factory=list)
    batches: list[int] = field(default_factory=list)
    lanes: dict[str, list[int]] = field(default_factory=dict)
    #: Indices of readings that were taken late. They are upper bounds.
    delayed: list[int] = field(default_factory=list)
    #: They may have been read this much too early: the fastest round trip to the server.
    doubt_s: float = 0.0
    #: By lane, indices of readings at which a lead over the peers cost the rank nothing: it had not
    #: waited for its last operation, or that was another rank's broadcast.
    excused: dict[str, list[int]] = field(default_factory=dict)


@dataclass
class Unsynced:
    """Optimizer steps that a replicated model took on gradients that it had not exchanged."""

    steps: int
    #: Since the first such step.
    age_s: float
    cause: Literal["no_sync", "bypassed"]
    model: str = ""
    site: Frame | None = None


@dataclass
class Origin:
    """The exception with which a chain of them began."""

    type: str
    message: str = ""
    site: Frame | None = None


@dataclass
class Error:
    """An exception that ended the rank, or that its training thread is still handling."""

    type: str
    message: str = ""
    cause: Literal["own", "peer", "interrupt"] = "own"
    site: Frame | None = None
    #: Uncaught, or passing through clean-up code, rather than caught.
    fatal: bool = True
    origin: Origin | None = None
    #: Where it was first raised, if not in this process, such as "loader worker 0".
    worker: str = ""
    #: It only reports a loader worker's death: by this signal, or "exit" if by none that is known.
    worker_died_of: str = ""
    #: The kernel has killed a process of this rank's cgroup for memory, just before.
    out_of_memory: bool = False
    #: It came out of a call of ``torch.distributed``.
    in_communication: bool = False


@dataclass
class Ending:
    """How the rank's process ended."""

    code: int = 0
    #: The call of ``sys.exit`` or ``os._exit``, if there was one.
    site: Frame | None = None
    #: It raised ``SystemExit`` itself, with a code that the hook could not see.
    code_is_unknown: bool = False


@dataclass
class Usage:
    """Memory, in MiB."""

    rank: int = 0
    #: What the rank's loader workers and other children do not share with it.
    workers: int = 0
    #: Of the host, or of the cgroup if that has less room. Cache that can be dropped is left out.
    used: int = 0
    limit: int = 0
    is_cgroup: bool = False
    shm_used: int = 0
    shm_limit: int = 0
    #: Of torch's allocator, once the job itself has begun to use CUDA.
    gpu_allocated: int | None = None
    gpu_reserved: int | None = None


@dataclass
class Sighting:
    """What a witness has seen of a rank on its own host."""

    rank: int
    process: str
    #: "spinning" uses a CPU, and "working" also memory or files. "kernel" is a deep sleep there.
    state: Literal["working", "spinning", "asleep", "stopped", "kernel", "dead", "unseen"]
    #: Where it is, or where it crashed. Outermost first.
    frames: list[Frame] = field(default_factory=list)
    holds_gil: bool = False
    kernel_wait: str = ""
    #: The signal that it died of, such as "SIGSEGV".
    signal: str = ""
    #: A thread that runs no Python crashed while the training thread waited for its peers.
    crashed_in_transport: bool = False
    out_of_memory: bool = False
    #: Why the witness could not look, or found no line. Part of a sentence.
    obstacle: str = ""


@dataclass
class Report:
    """A rank's state at one moment."""

    rank: int
    clock_s: float
    steps: int = 0
    batches: int = 0
    #: Operations issued on each lane: a group's id, or ``pair_lane`` for sends and receives.
    lanes: dict[str, int] = field(default_factory=dict)
    #: Since any counter of the training loop last moved.
    quiet_s: float = 0.0
    step_s: float | None = None
    data_s: float = 0.0
    gc_s: float = 0.0
    #: The share of time that the device has lately spent inside operations, where that is timed.
    communication_share: float | None = None
    #: The share of time in which the device has lately had an operation left to finish.
    backlog_share: float | None = None
    activity: Activity = field(default_factory=Activity)
    phase: Phase | None = None
    pulse: Pulse | None = None
    unsynced: Unsynced | None = None
    error: Error | None = None
    #: The last exception that ended a helper thread, which the training thread may be waiting for.
    thread_error: Error | None = None
    #: One that a loader worker could not hand over, so that its batch never comes.
    worker_error: Error | None = None
    ending: Ending | None = None
    #: Every few seconds.
    usage: Usage | None = None
    #: Of other ranks, in answer to ``Reply.examine``.
    sightings: list[Sighting] = field(default_factory=list)
    #: The last evidence sent, in this report or an earlier one, still describes the rank.
    evidence_holds: bool = False

    # What follows is sent when it changes, and again on each new connection.
    passes: list[Pass] = field(default_factory=list)
    groups: list[Group] | None = None
    #: Collectives issued from a line for the first time, numbered by their lane's count.
    firsts: list[Op] = field(default_factory=list)
    evidence: Evidence | None = None
    stacks: list[Stack] | None = None
    versions: dict[str, str] | None = None
    #: What cannot be observed on this rank, and why.
    gaps: list[str] | None = None


@dataclass
class SlurmJob:
    id: str
    #: Until its time limit.
    left_s: float | None = None


@dataclass
class Hello:
    """Introduces a rank. One connection may introduce several."""

    version: int
    #: Random, and the same on every connection that this rank makes.
    process: str
    job: str
    #: Equal among the ranks of one launch.
    launch: str
    rank: int
    world_size: int
    clock_s: float
    host: str = ""
    pid: int = 0
    #: The run that the server named earlier, when reconnecting.
    run: str | None = None
    slurm: SlurmJob | None = None


@dataclass
class Message:
    """From a rank to the server."""

    hello: Hello | None = None
    report: Report | None = None


@dataclass
class Reply:
    """From the server to a rank. This is all that a server can make a rank do."""

    rank: int
    run: str | None = None
    interval_s: float | None = None
    #: Add this to the rank's clock to get the server's.
    clock_offset_s: float | None = None
    want: Want | None = None
    #: Text for the job's stderr.
    notice: str | None = None
    #: The server's clock as it sent this, which bounds the offset from the other side.
    clock_s: float | None = None
    #: The ``Hello.process`` of ranks of this run, to be looked at if they are on this host.
    examine: list[str] | None = None


def pair_lane(one: int, other: int) -> str:
    """The lane on which two ranks count the messages between them, in both directions."""
    return f"~{min(one, other)}-{max(one, other)}"


def message_channel(group: str, source: int | str, target: int | str, tag: int = 0) -> str:
    """Both ends number a message by its group, source, destination and tag."""
    return f"{group}/{source}>{target}#{tag}"


def is_pair_lane(lane: str) -> bool:
    return lane.startswith("~")


def slot_time(slot: int) -> float:
    """The instant at which a slot is read. It is scattered, so that it follows no job's rhythm."""
    scatter = (slot * 0x9E3779B1) & 0xFFFFFFFF
    scatter = ((scatter ^ (scatter >> 15)) * 0x85EBCA6B) & 0xFFFFFFFF
    return (slot + scatter / 2**32) * SLOT_S
