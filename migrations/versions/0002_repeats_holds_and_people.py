"""Join the tries of one write, hold a run's further writes, and know one person by several names."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    for name in ("repeats", "run_write", "ask_id", "asked_key"):
        op.add_column("idempotency", sa.Column(name, sa.Text()))
    op.add_column("idempotency", sa.Column("answered", sa.Boolean()))
    for name in ("run_write", "ask_id"):
        op.create_index(f"ix_idempotency_{name}", "idempotency", [name])

    for name in ("arguments_hash", "facts_hash"):
        op.add_column("approvals", sa.Column(name, sa.Text()))
        op.create_index(f"ix_approvals_{name}", "approvals", [name])

    op.create_table(
        "held_writes",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("expires_at", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("key", name="pk_held_writes"),
    )
    op.create_index("ix_held_writes_expires_at", "held_writes", ["expires_at"])

    op.create_table(
        "person_names",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("person", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("name", "person", name="pk_person_names"),
    )
