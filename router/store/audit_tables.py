"""The audit log's part of the schema."""

from sqlalchemy import BigInteger, Boolean, Column, Index, Integer, LargeBinary, Table, Text, text

from router.store.tables import Serial, metadata

# SQLite uses a partial index only for a query that spells its condition the same way.
SEALED, UNSEALED = text("sealed"), text("NOT sealed")


def _when_sealed(*columns: str, given: str | None = None) -> Index:
    """A record enters it with its batch, off the path of its call, and only if the column `given` has a value."""
    condition = text(f"sealed AND {given} IS NOT NULL") if given else SEALED
    return Index(None, *columns, sqlite_where=condition, postgresql_where=condition)


# `body` is the record, and `mac` its keyed hash. The columns before them repeat parts of it for queries.
# A query by anything but `id` or `call_id` must ask for the sealed and the unsealed apart, or it reads the whole log.
audit_records = Table(
    "audit_records",
    metadata,
    Column("seq", Serial, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("at", BigInteger, nullable=False),
    Column("kind", Text, nullable=False),
    Column("call_id", Text, index=True),
    Column("attempt", Integer),
    Column("run_id", Text),
    Column("trace_id", Text),
    Column("agent", Text),
    Column("user_id", Text),
    Column("api", Text),
    Column("version", Integer),
    Column("operation", Text),
    Column("outcome", Text),
    Column("body", LargeBinary, nullable=False),
    Column("mac", LargeBinary, nullable=False),
    Column("sealed", Boolean, nullable=False),
    _when_sealed("at", "seq"),
    _when_sealed("kind", "at", "seq"),
    *(
        _when_sealed(name, "at", "seq", given=name)
        for name in ("run_id", "trace_id", "agent", "user_id", "version", "operation", "outcome")
    ),
    # A query for one version passes over the others without reading their rows.
    _when_sealed("api", "at", "seq", "version", given="api"),
    Index("ix_audit_records_unsealed", "seq", sqlite_where=UNSEALED, postgresql_where=UNSEALED),
    sqlite_autoincrement=True,
)

audit_values = Table(
    "audit_values",
    metadata,
    Column("record_id", Text, primary_key=True),
    Column("key_id", Text, nullable=False),
    Column("ciphertext", LargeBinary, nullable=False),
    sqlite_with_rowid=False,
)

# Keyed hashes of the words in a record's personal values.
audit_terms = Table(
    "audit_terms",
    metadata,
    Column("term", BigInteger, primary_key=True),
    Column("at", BigInteger, primary_key=True),
    Column("seq", BigInteger, primary_key=True, index=True),
    sqlite_with_rowid=False,
)

# The chain, counted from 1. It has no foreign key, so that it outlasts and names a removed record.
audit_links = Table(
    "audit_links",
    metadata,
    Column("position", Serial, primary_key=True, autoincrement=False),
    Column("seq", BigInteger, nullable=False, unique=True),
    Column("record_id", Text, nullable=False),
    Column("hash", LargeBinary, nullable=False),
)

audit_checkpoints = Table(
    "audit_checkpoints",
    metadata,
    Column("size", Serial, primary_key=True, autoincrement=False),
    Column("hash", Text, nullable=False),
    Column("at", BigInteger, nullable=False),
    Column("key_id", Text, nullable=False),
    Column("signature", Text, nullable=False),
)

# Tells values that the router erased from values that someone deleted. `erased_by` is the erasure's record.
audit_erasures = Table(
    "audit_erasures",
    metadata,
    Column("record_id", Text, primary_key=True),
    Column("erased_by", Text, nullable=False),
    Column("mac", LargeBinary, nullable=False),
)

# The legal holds in force. One without a user holds everything.
audit_holds = Table(
    "audit_holds",
    metadata,
    Column("id", Text, primary_key=True),
    Column("user_id", Text),
    Column("actor", Text),
    Column("reason", Text, nullable=False),
    Column("created_at", BigInteger, nullable=False),
)
