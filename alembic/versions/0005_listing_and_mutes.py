"""Runs are listed by their end and searched in any case, and alerts can be muted."""

import json
import unicodedata
from datetime import datetime

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

LIVE_AT = 1e11


def upgrade() -> None:
    op.add_column("runs", sa.Column("listed_at", sa.Double, nullable=False, server_default="0"))
    op.add_column("runs", sa.Column("folded_job", sa.Text, nullable=False, server_default=""))
    connection = op.get_bind()
    rows = connection.execute(sa.text("SELECT id, job, started_at, summary FROM runs")).all()
    update = sa.text("UPDATE runs SET listed_at = :at, folded_job = :job WHERE id = :id")
    for run, job, started_at, summary in rows:
        folded = unicodedata.normalize("NFKC", job).casefold()
        connection.execute(
            update, {"id": run, "job": folded, "at": _listed_at(summary, started_at)}
        )
    op.create_index("runs_by_listing", "runs", ["listed_at"])
    op.create_table(
        "mutes",
        sa.Column("id", sa.String(32), primary_key=True),
        sa.Column("job", sa.Text, nullable=False),
        sa.Column("kind", sa.String(32), nullable=False),
        sa.Column("alert", sa.String(32)),
        sa.Column("until", sa.Double),
    )


def _listed_at(summary: str, started_at: float) -> float:
    if (ended_at := json.loads(summary)["ended_at"]) is None:
        return LIVE_AT + started_at
    return datetime.fromisoformat(ended_at.replace("Z", "+00:00")).timestamp()
