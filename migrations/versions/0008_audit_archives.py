"""List the audit's archive files, and keep stubs of the records in them."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    serial = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    op.create_table(
        "audit_archives",
        sa.Column("size", serial, autoincrement=False, nullable=False),
        sa.Column("records", sa.BigInteger(), nullable=False),
        sa.Column("file", sa.Text(), nullable=False),
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("since", sa.BigInteger(), nullable=False),
        sa.Column("until", sa.BigInteger(), nullable=False),
        sa.Column("lowest_id", sa.Text(), nullable=False),
        sa.Column("highest_id", sa.Text(), nullable=False),
        sa.Column("record_id", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("size", name="pk_audit_archives"),
    )
    op.create_table(
        "audit_stubs",
        sa.Column("seq", serial, autoincrement=False, nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("call_id", sa.Text()),
        sa.Column("run_id", sa.Text()),
        sa.Column("agent", sa.Text()),
        sa.Column("user_id", sa.Text()),
        sa.Column("revision", sa.Integer()),
        sa.Column("version", sa.Integer()),
        sa.Column("operation", sa.Text()),
        sa.Column("outcome", sa.Text()),
        sa.Column("commitment", sa.LargeBinary()),
        sa.Column("first", sa.Text()),
        sa.Column("approval", sa.Text()),
        sa.Column("details", sa.Text()),
        sa.Column("mac", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("seq", name="pk_audit_stubs"),
    )
    for column in ("call_id", "run_id", "first", "approval"):
        given = sa.text(f"{column} IS NOT NULL")
        op.create_index(f"ix_audit_stubs_{column}", "audit_stubs", [column], sqlite_where=given, postgresql_where=given)
