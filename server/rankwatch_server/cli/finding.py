"""Finds runs wherever they are: on a server, or in the database of one that has ended."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import httpx
import sqlalchemy as sa

from rankwatch.transport.home import HomeError, server_file
from rankwatch.transport.url import DEFAULT_URL
from rankwatch_server import home
from rankwatch_server.cli.errors import complain
from rankwatch_server.cli.remote import Remote, RemoteError
from rankwatch_server.client import answers, connect, named_in
from rankwatch_server.settings import DEFAULT_DB
from rankwatch_server.store.database import StoreError, opened_for_reading, reason
from rankwatch_server.store.reader import Reader, RunFilter
from rankwatch_server.views import models

#: Of each source, for a name that may be a scheduler's number.
NEWEST = 200


class Source(NamedTuple):
    """A server, or else a database."""

    url: str = ""
    token: str = ""
    db: str = ""


class Found(NamedTuple):
    run: models.Run
    source: Source


def sources(url: str, token: str, db: str) -> list[Source]:
    """Servers first, then databases from the one that was written last."""
    if db:
        return [Source(db=db)]
    if url.strip():
        return [Source(Remote(url, token).url, token)]
    usual = Source(DEFAULT_URL, token)
    servers = [_named_in(server_file(), token), usual if answers(usual.url, token) else None]
    main = Path(os.environ.get("RANKWATCH_DB", "").strip() or DEFAULT_DB).expanduser()
    files = {main, *main.parent.glob(f"{main.stem}-*.db"), *home.path("jobs").glob("*.db")}
    stored = sorted(filter(Path.exists, files), key=lambda file: -file.stat().st_mtime)
    return [*filter(None, servers), *(Source(db=str(file)) for file in stored)]


def latest(among: list[Source], wanted: RunFilter, limit: int) -> list[Found]:
    """Newest first. Of many databases, only so many are opened as it takes."""
    found: dict[str, Found] = {}
    stored = 0
    for source in among:
        try:
            runs = _runs(source, wanted, limit) if stored < limit else []
        except StoreError as error:
            if len(among) == 1:
                raise RemoteError(str(error)) from None
            complain(error)
            continue
        stored += len(runs) * bool(source.db)
        for run in runs:
            found.setdefault(run.id, Found(run, source))
    ordered = sorted(found.values(), key=lambda each: each.run.started_at, reverse=True)
    return [_from_its_server(each) for each in ordered[:limit]]


def one(name: str, among: list[Source]) -> Found:
    """The newest, of those with that id, job's name or scheduler's number, or else of all."""
    name = name.strip()
    if not name:
        found = latest(among, RunFilter(), 1)
    elif not (found := latest(among, RunFilter(job=name), 1)):
        recent = latest(among, RunFilter(), NEWEST) if name[:1].isdecimal() else []
        found = [x for x in recent if x.run.allocation and x.run.allocation.id == name][:1]
        alike = [] if found else latest(among, RunFilter(search=name), NEWEST)
        found += [x for x in alike if x.run.id.startswith(name)]
    if len(found) == 1:
        return found[0]
    what = f"several runs begin with {name!r}" if found else f"there is no run {name!r}"
    raise RemoteError(f"{what}: `rankwatch status` lists them" if name else "there is no run yet")


@contextlib.contextmanager
def client_of(source: Source) -> Iterator[httpx.Client]:
    if source.url:
        with connect(source.url, source.token) as client:
            client.timeout = httpx.Timeout(60.0, connect=client.timeout.connect)
            yield client
        return
    from rankwatch_server.sharing import stored  # a second's worth of imports

    with stored.client_of(source.db) as client:
        yield client


def _runs(source: Source, wanted: RunFilter, limit: int) -> list[models.Run]:
    if source.url:
        filters = {"job": wanted.job, "search": wanted.search, "state": list(wanted.states)}
        listed = Remote(source.url, source.token).list("runs", limit=limit, **filters)
        return [models.Run.model_validate(run) for run in listed]
    with opened_for_reading(source.db, upgraded=False) as engine:
        try:
            return Reader(engine).runs(wanted, (), limit)
        except sa.exc.SQLAlchemyError as error:
            raise StoreError(f"cannot read {source.db}: {reason(error)}") from None


def _from_its_server(found: Found) -> Found:
    """A job's own server is named beside its database, for as long as it runs."""
    db = Path(found.source.db)
    if found.run.ended_at is not None or db.parent != home.path("jobs"):
        return found
    server = _named_in(str(db.with_suffix(".json")), "")
    runs = _runs(server, RunFilter(search=found.run.id), 1) if server else []
    return Found(runs[0], server) if server and runs else found


def _named_in(file: str, token: str) -> Source | None:
    try:
        found = named_in(file, token)
    except HomeError as error:
        complain(error)
        return None
    return Source(*found) if found else None
