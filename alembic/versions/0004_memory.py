"""The history of each rank's memory."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("ticks", sa.Column("memory", sa.LargeBinary))
