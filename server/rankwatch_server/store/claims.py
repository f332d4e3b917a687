"""Which server judges which job, among those that share a database. All of it blocks."""

from __future__ import annotations

import secrets
import time
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import timedelta

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql

from rankwatch_server.store.database import LOCK_CLASS
from rankwatch_server.store.tables import claims, servers

#: A server that has not renewed its claims for this long loses them.
LEASE_S = 15.0

_CONNECTED = sa.text(
    "SELECT objid::bigint FROM pg_locks WHERE locktype = 'advisory' AND classid::bigint = :class"
)
_INTERRUPT = sa.text(
    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
    " WHERE application_name = ANY(:names) AND xact_start IS NOT NULL AND usename = current_user"
)


@dataclass(frozen=True)
class Wishes:
    """Each is a set of jobs."""

    #: Ranks wait here for them, so their holders are asked to hand them over.
    wanted: frozenset[str] = frozenset()
    #: Taken only if no living server has them.
    sought: frozenset[str] = frozenset()
    released: frozenset[str] = frozenset()
    #: Still in memory. If one was lost, it must be forgotten before it is taken again.
    remembered: frozenset[str] = frozenset()


@dataclass
class Standing:
    held: set[str] = field(default_factory=set)
    #: Held, and wanted by another server.
    asked_for: set[str] = field(default_factory=set)
    elsewhere: set[str] = field(default_factory=set)


class SoleClaims:
    """An SQLite file has one server, which holds whatever it wants."""

    server = 0

    def __init__(self) -> None:
        self._held: set[str] = set()

    def renew(self, wishes: Wishes) -> Standing:
        self._held = (self._held - wishes.released) | wishes.wanted | wishes.sought
        return Standing(set(self._held))

    def close(self) -> None:
        self._held.clear()


class SharedClaims:
    """A killed server shows at once by the advisory lock that it drops, a frozen one by its age."""

    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        self.server = 1 + secrets.randbelow(2**31 - 1)
        self._connection: sa.Connection | None = None
        self._renewed_at: float | None = None
        self._steady_since = 0.0

    def renew(self, wishes: Wishes) -> Standing:
        if self._connection is not None:
            try:
                return self._renew(self._connection, wishes)
            except sa.exc.SQLAlchemyError:
                self.close()  # which says nothing yet of the database
        self._connection = self._engine.connect()
        try:
            self._enrol(self._connection)
            return self._renew(self._connection, wishes)
        except sa.exc.SQLAlchemyError:
            self.close()
            raise

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            connection.invalidate()  # back in the pool, it would keep its lock
            connection.close()

    def fence(self, connection: sa.Connection) -> set[str]:
        """The jobs that are ours, and that nobody can take until this transaction ends."""
        connection.execute(sa.select(sa.func.set_config("application_name", self._name, True)))
        own = sa.select(claims.c.job).where(claims.c.server == self.server)
        return set(connection.scalars(own.with_for_update(read=True, key_share=True)))

    @property
    def _name(self) -> str:
        return _application_name(self.server)

    def _enrol(self, connection: sa.Connection) -> None:
        with connection.begin():
            connection.execute(
                sa.select(
                    sa.func.set_config("application_name", self._name, False),
                    sa.func.set_config("lock_timeout", "2s", False),
                    sa.func.pg_advisory_lock_shared(LOCK_CLASS, self.server),
                )
            )
            long_gone = servers.c.seen_at < sa.func.now() - timedelta(days=1)
            connection.execute(servers.delete().where(long_gone))
        self._steady_since = time.monotonic()

    def _renew(self, connection: sa.Connection, wishes: Wishes) -> Standing:
        with connection.begin():
            seen = {"seen_at": sa.func.now()}
            row = postgresql.insert(servers).values(id=self.server, **seen)
            connection.execute(row.on_conflict_do_update(index_elements=["id"], set_=seen))
            if wishes.released:
                self._release(connection, wishes.released)
            if needed := wishes.wanted | wishes.sought:
                rows = [{"job": job, "server": self.server} for job in sorted(needed)]
                connection.execute(postgresql.insert(claims).values(rows).on_conflict_do_nothing())
            self._take_from_the_dead(connection, needed, wishes.remembered)
            if wishes.wanted:
                foreign = claims.c.job.in_(wishes.wanted) & (claims.c.server != self.server)
                free = sa.select(claims.c.job).where(foreign)
                free = free.with_for_update(key_share=True, skip_locked=True)
                asking = claims.update().where(claims.c.job.in_(free))
                connection.execute(asking.values(wanted_by=self.server))
            standing = Standing()
            for job, server, wanted_by in connection.execute(sa.select(claims)):
                (standing.held if server == self.server else standing.elsewhere).add(job)
                if server == self.server and wanted_by is not None:
                    standing.asked_for.add(job)
        self._renewed_at = time.monotonic()
        return standing

    def _release(self, connection: sa.Connection, jobs: Collection[str]) -> None:
        own = claims.c.job.in_(jobs) & (claims.c.server == self.server)
        handing = claims.update().where(own, claims.c.wanted_by.is_not(None))
        connection.execute(handing.values(server=claims.c.wanted_by, wanted_by=None))
        connection.execute(claims.delete().where(own))

    def _take_from_the_dead(
        self, connection: sa.Connection, needed: Collection[str], remembered: Collection[str]
    ) -> None:
        """A job that no rank asks for waits out the lease, so that it goes where its ranks go."""
        recent = servers.c.seen_at > sa.func.now() - timedelta(seconds=LEASE_S)
        is_fresh = claims.c.server.in_(sa.select(servers.c.id).where(recent))
        others = sa.select(claims.c.server, is_fresh).where(claims.c.server != self.server)
        holders = connection.execute(others.distinct()).all()
        if not holders:
            return
        starting, now = self._renewed_at is None, time.monotonic()
        if now - (self._renewed_at or now) > LEASE_S / 2:
            self._steady_since = now
        # After an outage every lease looks old, until its holder has had its chance to renew it.
        trusting = starting or now - self._steady_since > LEASE_S / 2
        expired = [server for server, fresh in holders if trusting and not fresh]
        killed: set[int] = set()
        if needed or starting:
            connected = connection.scalars(_CONNECTED, {"class": LOCK_CLASS})
            killed = {server for server, _ in holders} - set(connected)
        if expired:  # one that froze in a transaction would keep its rows locked
            connection.execute(_INTERRUPT, {"names": [_application_name(s) for s in expired]})
        if expired or killed:
            urgent = sa.true() if starting else claims.c.job.in_(needed)
            left = claims.c.server.in_(expired) | (claims.c.server.in_(killed) & urgent)
            free = sa.select(claims.c.job).where(left, claims.c.job.not_in(remembered))
            taking = claims.update().where(claims.c.job.in_(free.with_for_update(skip_locked=True)))
            connection.execute(taking.values(server=self.server, wanted_by=None))


def _application_name(server: int) -> str:
    return f"rankwatch-{server}"
