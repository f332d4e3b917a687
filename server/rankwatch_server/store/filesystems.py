"""Whether a file is on a network filesystem, as home directories on clusters often are."""

from __future__ import annotations

import re
from pathlib import Path

MOUNTS = Path("/proc/mounts")

_NETWORK = re.compile(
    r"nfs\d?|lustre|gpfs|cifs|smb\w*|ceph|beegfs|panfs|wekafs|afs|9p|ocfs2|gfs2|pvfs2|fuse\..+"
)


def network_type(path: Path) -> str | None:
    try:
        mounts = [line.split() for line in MOUNTS.read_text(errors="replace").splitlines()]
    except OSError:
        return None
    path, kind, depth = path.resolve(), "", 0
    for _, escaped, mounted, *_ in (fields for fields in mounts if len(fields) > 2):
        point = Path(re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), escaped))
        if path.is_relative_to(point) and len(point.parts) >= depth:  # a later mount hides it
            kind, depth = mounted, len(point.parts)
    return kind if _NETWORK.fullmatch(kind) else None
