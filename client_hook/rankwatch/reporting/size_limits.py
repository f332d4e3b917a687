"""Cuts a rank's evidence and stacks down to 16 KB together, since a hang has all ranks send them.

What says least goes first. Sizes are those on the wire, where one character can take 12 bytes.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

from rankwatch.flight_recorder.parse import MAX_BYTES as MAX_EVIDENCE_BYTES
from rankwatch.protocol import Evidence, Frame, Stack
from rankwatch.transport.encoding import encode

MAX_BYTES = 16_000
#: The rest is for the two keys.
MAX_STACK_BYTES = MAX_BYTES - MAX_EVIDENCE_BYTES - 32
#: Finished operations are most of what a server must read when all ranks hang at once.
LARGE_WORLD, RECENT_IN_A_LARGE_WORLD = 4096, 8
CHANNELS_AT_ONCE = 32
SHORT_TEXT = 120


def fit_evidence(evidence: Evidence, world_size: int = 1) -> Evidence:
    """Changes it in place. ``recording.summarise`` has already given up the recent operations."""
    if world_size > LARGE_WORLD:
        del evidence.recent[:-RECENT_IN_A_LARGE_WORLD]
    for _ in _cuts(evidence):
        if len(encode(evidence)) <= MAX_EVIDENCE_BYTES:
            break
    return evidence


def _cuts(evidence: Evidence) -> Iterator[None]:
    yield
    waiting = {op.channel for op in evidence.pending}
    # The counts of messages and of made groups go before those of collectives, oldest first.
    idle = sorted(
        (channel for channel in evidence.issued if channel not in waiting),
        key=lambda channel: ">" not in channel and not channel.endswith("/new"),
    )
    least_first = sorted(evidence.pending, key=lambda op: not op.awaited)[::-1]
    for op in least_first[:-1]:
        if op.site is not None and not op.awaited:
            op.site = None
            yield
    for first in range(0, len(idle), CHANNELS_AT_ONCE):
        for channel in idle[first : first + CHANNELS_AT_ONCE]:
            del evidence.issued[channel]
        yield
    for op in least_first:
        if len(evidence.pending) == 1 and op.site is not None:
            op.site = _shortened(op.site)
            yield
        evidence.pending.remove(op)
        evidence.issued.pop(op.channel, None)  # or it would pass for finished
        yield


def fit_stacks(stacks: list[Stack]) -> list[Stack]:
    """The first is the training thread's. It is always kept, and others while there is room."""
    kept = [_fit_stack(stacks[0], MAX_STACK_BYTES - 2)]
    room = MAX_STACK_BYTES - len(encode(kept))
    for stack in stacks[1:]:
        room -= len(encode(stack)) + 1
        if room < 0:
            break
        kept.append(stack)
    return kept


def _fit_stack(stack: Stack, room: int) -> Stack:
    """Frames go from the outside in, but never the innermost, nor the innermost of the user's."""
    surplus = len(encode(stack)) - room
    if surplus <= 0:
        return stack
    own = [index for index, frame in enumerate(stack.frames) if frame.own]
    needed, frames = {len(stack.frames) - 1, *own[-1:]}, []
    for index, frame in enumerate(stack.frames):
        if surplus > 0 and index not in needed:
            surplus -= len(encode(frame)) + 1
        else:
            frames.append(frame)
    if surplus > 0:
        frames = [_shortened(frame) for frame in frames]
    return dataclasses.replace(stack, frames=frames)


def _shortened(frame: Frame) -> Frame:
    file = frame.file if len(frame.file) <= SHORT_TEXT else "…" + frame.file[-SHORT_TEXT:]
    return Frame(file, frame.line, frame.function[: SHORT_TEXT // 2], "", frame.own)
