"""What the database keeps of the audit records that were moved to files."""

from sqlalchemy import BigInteger, Column, Index, Integer, LargeBinary, Table, Text, text

from router.store.tables import Serial, metadata

# One row for each file, which holds the last `records` of the chain's first `size`. The ids of those records, and of
# their calls and approvals, lie between `lowest_id` and `highest_id`. `record_id` is the `archive` record that vouches.
audit_archives = Table(
    "audit_archives",
    metadata,
    Column("size", Serial, primary_key=True, autoincrement=False),
    Column("records", BigInteger, nullable=False),
    Column("file", Text, nullable=False),
    Column("sha256", Text, nullable=False),
    Column("since", BigInteger, nullable=False),
    Column("until", BigInteger, nullable=False),
    Column("lowest_id", Text, nullable=False),
    Column("highest_id", Text, nullable=False),
    Column("record_id", Text, nullable=False),
)


def _when_given(column: str) -> Index:
    condition = text(f"{column} IS NOT NULL")
    return Index(f"ix_audit_stubs_{column}", column, sqlite_where=condition, postgresql_where=condition)


# The part of an archived record that erasure or a run's policy may still need. `mac` is a keyed hash of the rest.
audit_stubs = Table(
    "audit_stubs",
    metadata,
    Column("seq", Serial, primary_key=True, autoincrement=False),
    Column("id", Text, nullable=False),
    Column("at", BigInteger, nullable=False),
    Column("kind", Text, nullable=False),
    Column("call_id", Text),
    Column("run_id", Text),
    Column("agent", Text),
    Column("user_id", Text),
    Column("revision", Integer),
    Column("version", Integer),
    Column("operation", Text),
    Column("outcome", Text),
    Column("commitment", LargeBinary),
    Column("first", Text),
    Column("approval", Text),
    Column("details", Text),
    Column("mac", LargeBinary, nullable=False),
    *map(_when_given, ("call_id", "run_id", "first", "approval")),
)
