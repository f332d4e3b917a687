"""Finds dumps among the files of a folder, and opens them without running anything."""

from __future__ import annotations

import gc
import gzip
import io
import json
import pickle
import re
import zlib
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import msgspec

from rankwatch.protocol import MAX_WORLD_SIZE

MAX_DUMP_BYTES = 256 << 20

_NAME = re.compile(r"(.*?)(\d{1,9})(?:\.(?:pkl|pickle|json|dump|bin|txt))?(?:\.gz)?", re.IGNORECASE)
_PICKLE, _GZIP = b"\x80", b"\x1f\x8b"
#: With or without a byte-order mark, in UTF-8 or UTF-16.
_JSON = re.compile(rb"(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?[\s\0]*\{")


class DumpError(Exception):
    """The folder cannot be analysed. The message is one line, for people."""


class StrayError(Exception):
    """The file is something else."""


class DamagedError(Exception):
    """The file may be a dump, but cannot be read. The message completes "the file …"."""


class Candidate(NamedTuple):
    path: Path
    prefix: str
    rank: int


class _DataOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise StrayError


def find(folder: Path, prefix: str = "") -> list[Candidate]:
    """Every file in or below the folder whose name ends in a number, as a rank's does."""
    if not folder.is_dir():
        what = "is a file: name the folder that holds it" if folder.exists() else "does not exist"
        raise DumpError(f"{folder} {what}")
    found = []
    for path in folder.rglob("*"):
        named = _NAME.fullmatch(path.name)
        wanted = named and path.name.startswith(prefix) and not path.name.startswith("._")
        if named and wanted and int(named[2]) < MAX_WORLD_SIZE and path.is_file():
            found.append(Candidate(path, named[1], int(named[2])))
    return sorted(found, key=lambda each: (each.rank, each.path))


def load(path: Path) -> dict[str, Any]:
    data = _read(path)
    gc.disable()  # it would walk the growing dump again and again, for most of the time taken
    try:
        stream = io.BufferedReader(io.BytesIO(data), 1 << 20)  # unbuffered, each opcode is a read
        dump = _DataOnly(stream).load() if data[:1] == _PICKLE else _from_json(data)
    except StrayError:
        raise
    except Exception:  # a damaged pickle can raise nearly anything
        raise DamagedError("is cut short or damaged") from None
    finally:
        gc.enable()
    if not isinstance(dump, dict) or not {"entries", "pg_config", "pg_status"}.intersection(dump):
        raise StrayError
    return dump


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as raw:
            zipped = raw.peek(2)[:2] == _GZIP
            file = gzip.GzipFile(fileobj=raw) if zipped else raw
            head = file.read(64)
            if not head:
                raise DamagedError("is empty")
            if head[:1] != _PICKLE and not _JSON.match(head):
                raise StrayError
            too_large = path.stat().st_size > MAX_DUMP_BYTES
            data = head if too_large else head + file.read(MAX_DUMP_BYTES)
    except (EOFError, zlib.error):
        raise DamagedError("is cut short or damaged") from None
    except OSError as error:
        raise DamagedError(f"cannot be read ({error.strerror or error})") from None
    if too_large or len(data) > MAX_DUMP_BYTES:
        raise DamagedError(f"is over the limit of {MAX_DUMP_BYTES >> 20} MiB")
    return data


def _from_json(data: bytes) -> Any:
    return msgspec.json.decode(data) if data[:2] in (b'{"', b"{\n") else json.loads(data)
