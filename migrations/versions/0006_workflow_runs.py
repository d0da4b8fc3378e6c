"""Keep the runs of workflows that write or wait."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "workflow_runs",
        sa.Column("call_id", sa.Text(), nullable=False),
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("agent", sa.Text(), nullable=False),
        sa.Column("user_id", sa.Text()),
        sa.Column("run_id", sa.Text()),
        sa.Column("operation", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("key", sa.Text()),
        sa.Column("request_hash", sa.Text()),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("step", sa.Text()),
        sa.Column("writes", sa.LargeBinary(), nullable=False),
        sa.Column("approval_id", sa.Text()),
        sa.Column("confirmation_id", sa.Text()),
        sa.Column("holder", sa.Text()),
        sa.Column("due_at", sa.BigInteger()),
        sa.Column("content", sa.LargeBinary()),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("expires_at", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("call_id", name="pk_workflow_runs"),
        sa.UniqueConstraint("key", name="uq_workflow_runs_key"),
    )
    op.create_index("ix_workflow_runs_owner", "workflow_runs", ["owner"])
    op.create_index("ix_workflow_runs_due_at", "workflow_runs", ["due_at"])
