"""Each destination's stored place in the audit log's chain."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

from sqlalchemy import Connection, func, select, update

from router.audit import feed
from router.store.audit_tables import audit_links
from router.store.database import Database, insert_if_absent
from router.store.event_tables import event_cursors as table


@dataclass(frozen=True, kw_only=True)
class Cursor:
    """A row of `event_cursors`, which describes its fields."""

    name: str
    position: int
    record_id: str | None
    sent: int = 0
    delivered_at: int | None = None
    failures: int = 0
    error: str | None = None
    retry_at: int | None = None

    def past(self, position: int, record_id: str | None) -> "Cursor":
        """Return the cursor of a destination that has nothing more to get up to this position."""
        return replace(self, position=position, record_id=record_id, sent=0, failures=0, error=None, retry_at=None)


def begin(database: Database, names: Sequence[str], now: int) -> None:
    """Give each new destination a cursor at the chain's end, so that it gets no past events."""
    with database.read() as connection:
        new = sorted(set(names) - set(connection.scalars(select(table.c.name))))
    if new:
        with database.write() as connection:
            size = feed.chain_size(connection)
            cursors = [Cursor(name=name, position=size, record_id=feed.id_at(connection, size)) for name in new]
            rows = [asdict(cursor) | {"watched_at": now} for cursor in cursors]
            connection.execute(insert_if_absent(connection, table), rows)


def read(connection: Connection, name: str) -> Cursor:
    columns = [column for column in table.c if column.name != "watched_at"]
    return Cursor(**connection.execute(select(*columns).where(table.c.name == name)).one()._mapping)


def move(connection: Connection, old: Cursor, new: Cursor) -> bool:
    """Store a cursor, unless someone else has moved it since `old` was read."""
    unmoved = table.c.name == old.name, table.c.position == old.position, table.c.sent == old.sent
    return bool(connection.execute(update(table).where(*unmoved).values(asdict(new))).rowcount)


def rewound(connection: Connection, cursor: Cursor) -> Cursor | None:
    """If the chain was cut behind a cursor, return one from before the cut. Positions are then given out again."""
    found = feed.id_at(connection, cursor.position)
    is_replaced = found and cursor.record_id and found != cursor.record_id
    if not is_replaced and cursor.position <= feed.chain_size(connection):
        return None
    # Ids are ordered by time.
    older = audit_links.c.record_id <= (cursor.record_id or ""), audit_links.c.position < cursor.position
    position = connection.scalar(select(func.max(audit_links.c.position)).where(*older)) or 0
    position = min(position, feed.chain_size(connection))
    return cursor.past(position, feed.id_at(connection, position))
