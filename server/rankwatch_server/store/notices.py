"""Notices as they are stored, and reading them back when the server starts."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import sqlalchemy as sa

from rankwatch_server.store.tables import notices


@dataclass(frozen=True)
class StoredNotice:
    id: str
    target: str
    made_at: float
    state: Literal["waiting", "sent", "dropped"]
    message: str


def read_notices(engine: sa.Engine) -> list[StoredNotice]:
    """Oldest first. It blocks."""
    with engine.connect() as connection:
        rows = connection.execute(sa.select(notices).order_by(notices.c.made_at)).mappings()
        return [StoredNotice(**row) for row in rows]
