"""Reading the log in the order of its chain.

Records commit out of order, so a reader that goes by time or by `seq` can pass one that is still to appear.
The chain's positions are given out under a lock and have no gaps, so a reader that goes by them misses nothing.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, func, select

from router.audit import rows
from router.audit.records import Record
from router.keyring import Keyring
from router.model.errors import AuditUnavailable, InvalidArguments, NotFound
from router.store.archive_tables import audit_archives
from router.store.audit_tables import audit_checkpoints, audit_links, audit_records
from router.store.database import Database

_PAGE = 500


@dataclass(frozen=True, kw_only=True)
class SealedRecord(Record):
    """A record with its place in the chain."""

    position: int
    """Counted from 1, without gaps. Give it as `after` to read on from here."""


@dataclass(frozen=True)
class Link:
    """One position of the chain. It has no record if that was changed, removed or archived."""

    position: int
    record_id: str | None
    record: Record | None
    is_archived: bool = False


def chain_size(connection: Connection) -> int:
    return connection.scalar(select(func.max(audit_checkpoints.c.size))) or 0


def archived_size(connection: Connection) -> int:
    """Return how many of the chain's first records are in archive files."""
    return connection.scalar(select(func.max(audit_archives.c.size))) or 0


def first_position(connection: Connection) -> int | None:
    """Return the position of the oldest sealed record that is still in the database."""
    found: int | None = connection.scalar(select(func.min(audit_links.c.position)))
    return found


def id_at(connection: Connection, position: int) -> str | None:
    found = connection.scalar(select(audit_links.c.record_id).where(audit_links.c.position == position))
    return None if found is None else str(found)


def links_after(connection: Connection, keys: Keyring, position: int) -> list[Link]:
    """Return the next links. A run of positions that are missing is given as its last one."""
    joined = audit_links.outerjoin(audit_records, audit_records.c.seq == audit_links.c.seq)
    query = select(audit_links.c.position, audit_links.c.record_id, audit_records).select_from(joined)
    size = chain_size(connection)
    query = query.where(audit_links.c.position > position, audit_links.c.position <= size)
    found = connection.execute(query.order_by(audit_links.c.position).limit(_PAGE)).all()
    links = []
    for row in found:
        if row.position > position + 1:
            links.append(_gap(connection, row.position - 1))
        links.append(Link(row.position, row.record_id, _record_of(keys, row)))
        position = row.position
    if not found and position < size:
        links.append(_gap(connection, size))
    return links


def position_of(database: Database, after: int | str | None) -> int:
    """Return the position that a reader's cursor names: a position, a record's id, or with None the start."""
    with database.read() as connection:
        size = chain_size(connection)
        if after is None:
            first = first_position(connection)
            return size if first is None else first - 1
        text = str(after).strip()
        if not (text.isascii() and text.isprintable() and 0 < len(text) <= 100) or text.startswith("-"):
            raise InvalidArguments(
                "`after` must be a position or a record's id.", hint="Give 0 to read from the start."
            )
        if not text.isdigit():
            sealed = select(audit_links.c.position).join(audit_records, audit_records.c.seq == audit_links.c.seq)
            if (position := connection.scalar(sealed.where(audit_records.c.id == text))) is None:
                hint = "Give the `position` or the `id` of the last record that you read."
                raise NotFound(f"No sealed record has the id {text!r}.", hint=hint)
            return int(position)
    if int(text) > size:
        hint = "If you have read that far, the log was cut or restored since. Run `router audit verify --checkpoint`."
        raise NotFound(f"The log has {size:,} sealed records, so there is no position {text}.", hint=hint)
    return int(text)


def records_after(database: Database, keys: Keyring, position: int) -> Iterator[SealedRecord]:
    """Yield every record after a position. Raises AuditUnavailable rather than leave one out."""
    while True:
        with database.read() as connection:
            links = links_after(connection, keys, position)
        if not links:
            return
        for link in links:
            if link.is_archived:
                raise AuditUnavailable(
                    f"The records from position {position + 1} to {link.position} are archived.",
                    hint=f"`router audit archives` lists their files. For the rest, read after {link.position}.",
                )
            if link.record is None:
                raise AuditUnavailable(
                    f"The record at position {position + 1} was changed, or is no longer in the database.",
                    hint=f"Run `router audit verify`. To skip it, read after {link.position}.",
                )
            position = link.position
            yield SealedRecord(**vars(link.record), position=position)


def _gap(connection: Connection, last: int) -> Link:
    return Link(last, None, None, is_archived=last <= archived_size(connection))


def _record_of(keys: Keyring, row: Any) -> Record | None:
    if not rows.is_genuine(keys.current(), row):
        return None
    record = rows.parse_record(row.body)
    return record if record.id == row.record_id else None
