"""Runs, alerts and history."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "runs",
        sa.Column("id", sa.String(32), primary_key=True),
        sa.Column("job", sa.Text, nullable=False),
        sa.Column("state", sa.String(16), nullable=False),
        sa.Column("started_at", sa.Double, nullable=False),
        sa.Column("summary", sa.Text, nullable=False),
    )
    op.create_index("runs_by_job", "runs", ["job", "started_at"])
    op.create_index("runs_by_start", "runs", ["started_at"])
    op.create_table(
        "snapshots",
        sa.Column("run", sa.String(32), primary_key=True),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "alerts",
        sa.Column("id", sa.String(32), primary_key=True),
        sa.Column("run", sa.String(32), nullable=False),
        sa.Column("job", sa.Text, nullable=False),
        sa.Column("kind", sa.String(32), nullable=False),
        sa.Column("severity", sa.String(16), nullable=False),
        sa.Column("state", sa.String(16), nullable=False),
        sa.Column("fired_at", sa.Double, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    op.create_index("alerts_by_run", "alerts", ["run", "fired_at"])
    op.create_index("alerts_by_job", "alerts", ["job", "fired_at"])
    op.create_index("alerts_by_state", "alerts", ["state"])
    op.create_index("alerts_by_time", "alerts", ["fired_at"])
    op.create_table(
        "ticks",
        sa.Column("run", sa.String(32), primary_key=True),
        sa.Column("level", sa.SmallInteger, primary_key=True),
        sa.Column("at", sa.Double, primary_key=True),
        sa.Column("steps", sa.LargeBinary, nullable=False),
        sa.Column("batches", sa.LargeBinary, nullable=False),
        sa.Column("collectives", sa.LargeBinary, nullable=False),
        sa.Column("late", sa.LargeBinary, nullable=False),
        sqlite_with_rowid=False,
    )
