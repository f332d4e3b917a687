"""Reads the entries of torch's Flight Recorder as operations."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from rankwatch.protocol import Op

Entry = Mapping[str, Any]

_NAMES = {
    "_all_gather_base": "all_gather",
    "_allgather_base": "all_gather",
    "_reduce_scatter_base": "reduce_scatter",
    "all_reduce_barrier": "barrier",
    "allreduce_coalesced": "all_reduce",
    "all_to_allv": "all_to_all",
    "sparse_all_reduce": "all_reduce",
}
_DTYPES = {
    "Float": "float32",
    "Double": "float64",
    "Half": "float16",
    "Long": "int64",
    "Int": "int32",
    "Short": "int16",
    "Char": "int8",
    "Byte": "uint8",
    "ComplexFloat": "complex64",
    "ComplexDouble": "complex128",
}
_MAX_SHAPES = 4


def group_name(entry: Entry) -> str:
    return str(entry["process_group"][0])


def channel_of(entry: Entry, group: str) -> str:
    """A group with two backends numbers its operations on each of them apart."""
    return f"{group}/{entry['profiling_name'].partition(':')[0]}"


def is_pending(entry: Entry) -> bool:
    """On gloo ``state`` never changes; on NCCL it can be ahead of ``retired``."""
    return not entry["retired"] and entry.get("state") != "completed"


def read_entry(entry: Entry, group: str, now_ns: int) -> Op:
    backend, _, title = entry["profiling_name"].partition(":")
    name = re.split(r"[ (]", title)[0]
    name = _NAMES.get(name, name)
    side = "output" if name == "scatter" else "input"  # only the root has inputs to scatter
    dtypes = [] if name == "barrier" else entry.get(f"{side}_dtypes") or []
    shapes = [] if name == "barrier" else entry.get(f"{side}_sizes") or []
    return Op(
        group=group,
        channel=channel_of(entry, group),
        number=entry["collective_seq_id"],
        name=name,
        state="pending" if is_pending(entry) else "done",
        age_s=round(max(0, now_ns - entry["time_created_ns"]) / 1e9, 3),
        timeout_s=entry["timeout_ms"] / 1000 if entry.get("timeout_ms") else None,
        shapes=[list(shape) for shape in shapes[:_MAX_SHAPES]],
        dtype=_DTYPES.get(dtypes[0], dtypes[0].lower()) if dtypes else None,
        on_device=backend != "gloo",
    )
