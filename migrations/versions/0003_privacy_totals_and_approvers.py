"""Keep customers' data from the model, total the money moved, and record who approved."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    for table in ("approvals", "proposals"):
        op.add_column(table, sa.Column("progress", sa.LargeBinary()))

    op.add_column("revisions", sa.Column("limits_hash", sa.Text()))
    op.create_table(
        "counted_amounts",
        sa.Column("call_id", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("micros", sa.BigInteger(), nullable=False),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.Column("expires_at", sa.BigInteger(), nullable=False),
        sa.Column("settled", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("call_id", "key", name="pk_counted_amounts"),
    )
    for name in ("key", "expires_at"):
        op.create_index(f"ix_counted_amounts_{name}", "counted_amounts", [name])
