"""Most of the schema. The `*_tables` modules have the rest, and a test checks that the migrations match them all.

Times are integer microseconds since 1970 in UTC.
"""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
)

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    }
)

# SQLite counts up by itself only in a column declared INTEGER, which has 64 bits there.
Serial = BigInteger().with_variant(Integer, "sqlite")

deployment = Table(
    "deployment",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("uuid", Text, nullable=False),
    Column("environment", Text, nullable=False),
    Column("revision", Integer, nullable=False),
    Column("key_id", Text),
    Column("created_at", BigInteger, nullable=False),
    # router.keyring.keys.Contents, encrypted under the root key `key_id`. It is null until the first rotation.
    Column("keyring", LargeBinary),
)

documents = Table(
    "documents",
    metadata,
    Column("hash", Text, primary_key=True),
    Column("content", LargeBinary, nullable=False),
)

versions = Table(
    "versions",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("api", Text, nullable=False),
    Column("number", Integer, nullable=False),
    Column("content_hash", Text, nullable=False),
    Column("spec_hash", ForeignKey("documents.hash"), nullable=False),
    Column("manifest", LargeBinary, nullable=False),
    Column("served_from", Text),
    Column("title", Text, nullable=False),
    Column("description", Text, nullable=False),
    Column("source", Text, nullable=False),
    Column("proposed_by", Text),
    Column("created_at", BigInteger, nullable=False),
    UniqueConstraint("api", "number"),
    UniqueConstraint("api", "content_hash"),
)

operations = Table(
    "operations",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("version_id", ForeignKey("versions.id"), nullable=False),
    Column("name", Text, nullable=False),
    Column("key", Text, nullable=False),
    Column("spec_id", Text),
    Column("method", Text, nullable=False),
    Column("path", Text, nullable=False),
    Column("summary", Text, nullable=False),
    Column("effect", Text, nullable=False),
    Column("deprecated", Boolean, nullable=False),
    Column("provides", Text, nullable=False),
    Column("card", LargeBinary, nullable=False),
    UniqueConstraint("version_id", "name"),
)

aliases = Table(
    "aliases",
    metadata,
    Column("api", Text, primary_key=True),
    Column("alias", Text, primary_key=True),
    Column("name", Text, nullable=False),
)

provisions = Table(
    "provisions",
    metadata,
    Column("capability", Text, primary_key=True),
    Column("version_id", ForeignKey("versions.id"), primary_key=True),
    Column("name", Text, primary_key=True),
)

revisions = Table(
    "revisions",
    metadata,
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("ontology_hash", ForeignKey("documents.hash"), nullable=False),
    Column("vocabulary_hash", ForeignKey("documents.hash"), nullable=False),
    Column("policy_hash", ForeignKey("documents.hash")),
    # A document too, but SQLite cannot add a foreign key to a table that exists.
    Column("limits_hash", Text),
    Column("actor", Text),
    Column("note", Text, nullable=False),
    Column("commit", Text),
    Column("created_at", BigInteger, nullable=False),
)

memberships = Table(
    "memberships",
    metadata,
    Column("api", Text, primary_key=True),
    Column("from_revision", ForeignKey("revisions.number"), primary_key=True),
    # The first revision without it, or null while it is served.
    Column("to_revision", ForeignKey("revisions.number")),
    Column("version_id", ForeignKey("versions.id"), nullable=False, index=True),
)

# `moves` and `items` are JSON; `severity` is the index of the worst level among the items.
proposals = Table(
    "proposals",
    metadata,
    Column("id", Text, primary_key=True),
    Column("hash", Text, nullable=False),
    Column("state", Text, nullable=False, index=True),
    Column("moves", LargeBinary, nullable=False),
    Column("items", LargeBinary, nullable=False),
    Column("severity", Integer, nullable=False),
    Column("note", Text, nullable=False),
    Column("commit", Text),
    Column("rollback", Boolean, nullable=False),
    Column("proposed_by", Text),
    Column("created_at", BigInteger, nullable=False),
    Column("decided_by", Text),
    Column("reason", Text),
    Column("revision", ForeignKey("revisions.number")),
    # router.model.consents.Progress, as JSON.
    Column("progress", LargeBinary),
)

declined = Table(
    "declined",
    metadata,
    Column("version_id", ForeignKey("versions.id"), primary_key=True, autoincrement=False),
)

# `state` is router.ingest.load.tracking.TrackedSource, as JSON.
sources = Table(
    "sources",
    metadata,
    Column("location", Text, primary_key=True),
    Column("api", Text, index=True),
    Column("state", LargeBinary, nullable=False),
)

sync_reports = Table(
    "sync_reports",
    metadata,
    Column("seq", Integer, primary_key=True),
    Column("id", Text, nullable=False),
    Column("report", LargeBinary, nullable=False),
)

# On an operation's name, which outlives its versions. Only the state and what records its changes are ever set later.
notes = Table(
    "notes",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("api", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("text", Text, nullable=False),
    Column("origin", Text, nullable=False),
    Column("model", Text),
    Column("basis", Text),
    Column("author", Text),
    Column("created_at", BigInteger, nullable=False),
    Column("state", Text, nullable=False),
    Column("accepted_by", Text),
    Column("closed_by", Text),
    Column("from_revision", ForeignKey("revisions.number")),
    Column("to_revision", ForeignKey("revisions.number")),
    Index(None, "api", "name"),
    Index(None, "api", "from_revision", "to_revision"),
)

# A cache, shared so that no replica embeds a text again. Half-precision floats, little-endian.
vectors = Table(
    "vectors",
    metadata,
    Column("model", Text, primary_key=True),
    Column("text_hash", Text, primary_key=True),
    Column("vector", LargeBinary, nullable=False),
)

# Live state, outside revisions. router.controls.ledger describes `uses`.
quotas = Table(
    "quotas",
    metadata,
    Column("key", Text, primary_key=True),
    Column("uses", LargeBinary, nullable=False),
    Column("expires_at", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

# What each payment adds to each total, as router.controls.totals describes. `call_id` is that of its first try.
counted_amounts = Table(
    "counted_amounts",
    metadata,
    Column("call_id", Text, primary_key=True),
    Column("key", Text, primary_key=True, index=True),
    Column("micros", BigInteger, nullable=False),
    Column("at", BigInteger, nullable=False),
    Column("expires_at", BigInteger, nullable=False, index=True),
    Column("settled", Boolean, nullable=False),
)

# `key` and `request_hash` are keyed hashes; `request` and `result` are encrypted. The state is new, sent or done.
idempotency = Table(
    "idempotency",
    metadata,
    Column("key", Text, primary_key=True),
    Column("request_hash", Text, nullable=False),
    Column("call_id", Text, nullable=False, index=True),
    Column("user_id", Text),
    Column("state", Text, nullable=False),
    Column("holder", Text, nullable=False),
    Column("held_until", BigInteger, nullable=False),
    Column("request", LargeBinary),
    Column("result", LargeBinary),
    Column("created_at", BigInteger, nullable=False),
    # The ids of the later calls that sent the request again, separated by spaces.
    Column("repeats", Text),
    # router.gateway.retried_runs describes the rest, which only the writes of an `ask` have.
    Column("run_write", Text, index=True),
    Column("ask_id", Text, index=True),
    Column("asked_key", Text),
    Column("answered", Boolean),
)

# Operations whose writes wait for approval in one model's run. `key` is a keyed hash of the caller, run and operation.
held_writes = Table(
    "held_writes",
    metadata,
    Column("key", Text, primary_key=True),
    Column("expires_at", BigInteger, nullable=False, index=True),
)

# What tokens stand for. `scope` is a keyed hash of the caller and the run. `content` is encrypted, or null if erased.
# The kind is `reply`, `sent` for the values in a call's arguments, or `try` for a word that `matches` was given.
# The scope of a `sent` row is the caller alone.
tokens = Table(
    "tokens",
    metadata,
    Column("id", Text, primary_key=True),
    Column("scope", Text, nullable=False, index=True),
    Column("kind", Text, nullable=False),
    Column("call_id", Text, index=True),
    Column("user_id", Text),
    Column("created_at", BigInteger, nullable=False),
    Column("expires_at", BigInteger, nullable=False, index=True),
    Column("content", LargeBinary),
)

# `owner` is a keyed hash of the caller, and `content` is encrypted. A turn that is running is the `holder`.
conversations = Table(
    "conversations",
    metadata,
    Column("id", Text, primary_key=True),
    Column("owner", Text, nullable=False),
    Column("run_id", Text, nullable=False, index=True),
    Column("user_id", Text),
    Column("created_at", BigInteger, nullable=False),
    Column("expires_at", BigInteger, nullable=False, index=True),
    Column("holder", Text),
    Column("held_until", BigInteger, nullable=False),
    Column("content", LargeBinary, nullable=False),
)

# The other names of a person, as verified tokens and keys gave them. Both columns are keyed hashes.
person_names = Table(
    "person_names",
    metadata,
    Column("name", Text, primary_key=True),
    Column("person", Text, primary_key=True),
)

# `request` is encrypted, and null once erased. The state is pending, approved, rejected or used.
approvals = Table(
    "approvals",
    metadata,
    Column("id", Text, primary_key=True),
    Column("state", Text, nullable=False, index=True),
    Column("agent", Text, nullable=False),
    Column("user_id", Text),
    Column("operation", Text, nullable=False),
    Column("version", Integer, nullable=False),
    Column("why", Text, nullable=False),
    Column("call_id", Text, nullable=False, index=True),
    Column("key", Text, index=True),
    Column("request_hash", Text),
    Column("request", LargeBinary),
    Column("created_at", BigInteger, nullable=False),
    Column("expires_at", BigInteger, nullable=False),
    Column("decided_by", Text),
    Column("reason", Text),
    Column("used_by", Text),
    # Keyed hashes, by which an earlier rejection of the same call is found.
    Column("arguments_hash", Text, index=True),
    Column("facts_hash", Text, index=True),
    # router.model.consents.Progress, as JSON.
    Column("progress", LargeBinary),
)

# `state` is pending, confirmed or rejected. `request` is encrypted, and is null once rejected or erased.
confirmations = Table(
    "confirmations",
    metadata,
    Column("id", Text, primary_key=True),
    Column("state", Text, nullable=False),
    Column("agent", Text, nullable=False),
    Column("user_id", Text),
    Column("operation", Text, nullable=False),
    Column("call_id", Text, nullable=False, index=True),
    Column("run_id", Text),
    Column("request", LargeBinary),
    Column("created_at", BigInteger, nullable=False),
    Column("expires_at", BigInteger, nullable=False),
)

# A run's id is that of the call that began it. `content` is encrypted, and null once erased. `owner` and `key` are
# keyed hashes. `due_at` is when the lease of a `holder` lapses, or else when the scheduler carries the run on.
workflow_runs = Table(
    "workflow_runs",
    metadata,
    Column("call_id", Text, primary_key=True),
    Column("owner", Text, nullable=False, index=True),
    Column("agent", Text, nullable=False),
    Column("user_id", Text),
    Column("run_id", Text),
    Column("operation", Text, nullable=False),
    Column("version", Integer, nullable=False),
    Column("key", Text, unique=True),
    Column("request_hash", Text),
    Column("state", Text, nullable=False),
    Column("step", Text),
    Column("writes", LargeBinary, nullable=False),
    Column("approval_id", Text),
    Column("confirmation_id", Text),
    Column("holder", Text),
    Column("due_at", BigInteger, index=True),
    Column("content", LargeBinary),
    Column("created_at", BigInteger, nullable=False),
    Column("expires_at", BigInteger, nullable=False),
)

# `body` is router.model.identity.ApiKey, as JSON.
api_keys = Table(
    "api_keys",
    metadata,
    Column("id", Text, primary_key=True),
    Column("hash", Text, nullable=False),
    Column("body", LargeBinary, nullable=False),
    Column("revoked", Boolean, nullable=False),
)

# Console sessions that were signed out, until their cookies would have expired.
ended_sessions = Table(
    "ended_sessions",
    metadata,
    Column("id", Text, primary_key=True),
    Column("expires_at", BigInteger, nullable=False),
)

# Drafts and the answers to forms, as router.server.console.state describes. `owner` is a keyed hash of a person or a
# session. `content` is encrypted, and null while a form awaits its answer.
console_state = Table(
    "console_state",
    metadata,
    Column("id", Text, primary_key=True),
    Column("owner", Text, nullable=False, index=True),
    Column("kind", Text, nullable=False),
    Column("is_draft", Boolean, nullable=False),
    Column("expires_at", BigInteger, nullable=False, index=True),
    Column("content", LargeBinary),
)

suspensions = Table(
    "suspensions",
    metadata,
    Column("kind", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("actor", Text),
    Column("reason", Text, nullable=False),
    Column("created_at", BigInteger, nullable=False),
)
