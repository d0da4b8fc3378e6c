"""The part of the schema that the delivery of events keeps."""

from sqlalchemy import BigInteger, Column, Integer, Table, Text

from router.store.tables import metadata

# A destination has had every event up to the chain's `position`, which holds `record_id`, and `sent` events of the
# next record. `watched_at` is when the log was last searched for writes that lost their process.
event_cursors = Table(
    "event_cursors",
    metadata,
    Column("name", Text, primary_key=True),
    Column("position", BigInteger, nullable=False),
    Column("record_id", Text),
    Column("sent", Integer, nullable=False),
    Column("delivered_at", BigInteger),
    Column("failures", Integer, nullable=False),
    Column("error", Text),
    Column("retry_at", BigInteger),
    Column("watched_at", BigInteger, nullable=False),
)
