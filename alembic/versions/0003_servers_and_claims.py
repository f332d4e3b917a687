"""Several servers on one database."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "servers",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("seen_at", sa.DateTime(timezone=True), nullable=False),
    )
    op.create_table(
        "claims",
        sa.Column("job", sa.Text, primary_key=True),
        sa.Column("server", sa.Integer, nullable=False),
        sa.Column("wanted_by", sa.Integer),
    )
    op.add_column("snapshots", sa.Column("saved_at", sa.Double, nullable=False, server_default="0"))
    op.add_column("notices", sa.Column("job", sa.Text, nullable=False, server_default=""))
    connection = op.get_bind()
    for notice, message in connection.execute(sa.text("SELECT id, message FROM notices")).all():
        values = {"id": notice, "job": json.loads(message)["alert"]["job"]}
        connection.execute(sa.text("UPDATE notices SET job = :job WHERE id = :id"), values)
    op.create_index("runs_by_state", "runs", ["state", "started_at"])
    op.drop_index("alerts_by_state", "alerts")
    for column in ("state", "kind", "severity"):
        op.create_index(f"alerts_by_{column}", "alerts", [column, "fired_at"])
