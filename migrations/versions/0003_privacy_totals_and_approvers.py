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

    op.create_table(
        "tokens",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("call_id", sa.Text()),
        sa.Column("user_id", sa.Text()),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("expires_at", sa.BigInteger(), nullable=False),
        sa.Column("content", sa.LargeBinary()),
        sa.PrimaryKeyConstraint("id", name="pk_tokens"),
    )
    for name in ("scope", "call_id", "expires_at"):
        op.create_index(f"ix_tokens_{name}", "tokens", [name])
