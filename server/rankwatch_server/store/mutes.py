"""Mutes as they are stored. All of it blocks."""

from __future__ import annotations

import sqlalchemy as sa

from rankwatch_server.store.tables import mutes
from rankwatch_server.views import basics, models


def read(engine: sa.Engine, now: float) -> list[models.Mute]:
    """Those that are in force."""
    query = sa.select(mutes).where(mutes.c.until.is_(None) | (mutes.c.until > now))
    with engine.connect() as connection:
        rows = connection.execute(query.order_by(mutes.c.job, mutes.c.kind)).mappings()
        return [models.Mute(**{**row, "until": basics.maybe_moment(row["until"])}) for row in rows]


def put(engine: sa.Engine, mute: models.Mute, now: float) -> None:
    """It replaces one of the same alerts. Those that have run out go too."""
    same = (mutes.c.job == mute.job) & (mutes.c.kind == mute.kind) & (mutes.c.alert == mute.alert)
    with engine.begin() as connection:
        connection.execute(mutes.delete().where(same | (mutes.c.until <= now)))
        until = mute.until and mute.until.timestamp()
        connection.execute(mutes.insert().values(dict(mute) | {"until": until}))


def delete(engine: sa.Engine, mute_id: str) -> bool:
    with engine.begin() as connection:
        return connection.execute(mutes.delete().where(mutes.c.id == mute_id)).rowcount > 0
