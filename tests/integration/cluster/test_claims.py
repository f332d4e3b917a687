"""What the database lets a server do, without the servers around it."""

import asyncio
import collections
import contextlib

import pytest
import sqlalchemy as sa

from rankwatch.protocol import VERSION, Hello
from rankwatch_server.live.monitor import Monitor
from rankwatch_server.live.persistence import save
from rankwatch_server.settings import Settings
from rankwatch_server.store import claims, tables
from rankwatch_server.store.claims import SharedClaims, Wishes
from rankwatch_server.store.database import open_database
from rankwatch_server.store.writer import Writer
from tests.support.processes import wait_until
from tests.support.simulation import Timeline
from tests.support.simulation.scripts import with_fault
from tests.support.simulation.timeline import START

pytestmark = pytest.mark.integration


@pytest.fixture
def engine(postgresql):
    engine = open_database(postgresql.create())
    yield engine
    engine.dispose()


@pytest.fixture
def servers(engine):
    with (
        contextlib.closing(SharedClaims(engine)) as first,
        contextlib.closing(SharedClaims(engine)) as second,
    ):
        yield first, second


@pytest.fixture
def failed_run():
    return Timeline(with_fault(1, lambda rank: rank.fail()), peers_raise=True).until(8).run


def test_a_server_that_has_lost_a_job_writes_nothing_of_it(engine, servers, failed_run):
    (loser, holder), job = servers, frozenset([failed_run.snapshot.job])

    def rows_after_saving(server):
        writer = Writer(engine, server.fence)
        save(writer, failed_run, START + 8)
        writer.flush()
        with engine.connect() as connection:
            kinds = tables.runs, tables.snapshots, tables.alerts
            return [len(connection.execute(table.select()).all()) for table in kinds]

    assert loser.renew(Wishes(wanted=job)).held == job
    assert holder.renew(Wishes(wanted=job)).elsewhere == job
    assert loser.renew(Wishes()).asked_for == job
    loser.renew(Wishes(released=job))
    assert rows_after_saving(loser) == [0, 0, 0]
    assert rows_after_saving(holder) == [1, 1, 1]


def test_a_server_that_froze_while_writing_does_not_keep_its_jobs(engine, servers, monkeypatch):
    frozen, other = servers
    frozen.renew(Wishes(wanted=frozenset(["job"])))
    monkeypatch.setattr(claims, "LEASE_S", 2.0)
    with engine.connect() as writing:
        assert frozen.fence(writing) == {"job"}
        wait_until(lambda: other.renew(Wishes()).held, "the job to be adopted")
        with pytest.raises(sa.exc.OperationalError):
            writing.commit()


def test_many_ranks_that_come_back_at_once_read_their_run_once(engine, failed_run):
    for alert in failed_run.book.firing:
        alert.resolved_at = START + 8
    writer, snapshot = Writer(engine), failed_run.snapshot
    save(writer, failed_run, START + 8, failed_run.book.alerts)
    writer.flush()
    monitor, reads = Monitor(Settings(), engine), collections.Counter()
    read = monitor.reader.run
    monitor.reader.run = lambda run_id: reads.update([run_id]) or read(run_id)

    async def come_back():
        await monitor.start()
        renewing = asyncio.create_task(monitor.leases.renew_forever())
        for run_id in (snapshot.id, "deleted") * 2:
            hello = Hello(VERSION, "p", snapshot.job, snapshot.launch, 0, 3, 0.0, run=run_id)
            await asyncio.gather(*(monitor.prepare_for(hello) for _ in range(1000)))
        renewing.cancel()
        monitor.close()

    asyncio.run(come_back())
    assert list(monitor.registry.runs) == [snapshot.id]
    assert reads == {snapshot.id: 1, "deleted": 1}
