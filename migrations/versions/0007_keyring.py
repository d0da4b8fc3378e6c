"""Keep the keys of each purpose, encrypted under the root key."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("deployment", sa.Column("keyring", sa.LargeBinary()))
