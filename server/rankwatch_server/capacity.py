"""Fits the server's process for tens of thousands of connections."""

from __future__ import annotations

import contextlib
import gc
import sys

#: Where the hard limit is "unlimited", which no kernel grants.
FALLBACK_LIMITS = (1 << 20, 24_576, 10_240)
#: Reports make no cycles, and a full collection over 16,384 connections takes most of a second.
COLLECT_AFTER = (20_000, 20, 50)


def prepare_process() -> int:
    """Gives the number of files that may be open."""
    gc.freeze()
    gc.set_threshold(*COLLECT_AFTER)
    return raise_file_limit()


def raise_file_limit() -> int:
    if sys.platform == "win32":
        return FALLBACK_LIMITS[0]
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in (hard, *FALLBACK_LIMITS):
        if wanted > soft != resource.RLIM_INFINITY:
            with contextlib.suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
                return wanted
    return FALLBACK_LIMITS[0] if soft == resource.RLIM_INFINITY else soft
