"""The files that calls sent and received, and which of them the router still holds.

The log keeps only a file's digest. Its bytes may remain in a stored request or result, and count only if they match.
"""

import hashlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import select

from router.audit import AuditLog, Record
from router.compliance.listing import Revealed
from router.exact.typed import File
from router.gateway.files import unsealed
from router.model.errors import AuditUnavailable
from router.runtime.batches import batches
from router.store.database import Database
from router.store.tables import approvals, confirmations, conversations, idempotency, workflow_runs

_STORES = (
    ("the result kept under an idempotency key", idempotency.c.result, "key", "call_id"),
    ("the request kept under an idempotency key", idempotency.c.request, "key", "call_id"),
    ("the request kept for approval", approvals.c.request, "id", "call_id"),
    ("the request kept for confirmation", confirmations.c.request, "id", "call_id"),
    ("the workflow's run", workflow_runs.c.content, "call_id", "call_id"),
    ("the conversation", conversations.c.content, "id", "run_id"),
)
"""Each place in words, its encrypted column, its primary key, and the column that it shares with a record."""
_IDS_AT_ONCE = 500
_FILE_KEYS = {"sha256", "bytes", "media_type", "name"}
"""What the log keeps in place of a file among a call's arguments."""


@dataclass(frozen=True, kw_only=True)
class RecordedFile:
    """A file whose digest a record gives."""

    sha256: str
    size: int
    record: Record
    is_reply: bool
    name: str | None = None
    is_erased: bool = False
    content: bytes | None = None
    held_in: str | None = None


def received(records: Sequence[Record]) -> list[RecordedFile]:
    """List the replies that were files. That takes no personal values."""
    return [file for file in _replies(records) if file.record.details.get("reply_is_file")]


def with_contents(audit: AuditLog, database: Database, records: Sequence[Revealed]) -> list[RecordedFile]:
    """List the files that were sent or received, with the bytes of those that are held. The reveal must be recorded."""
    erased = {record.call_id for record in records if record.erased}
    files = [replace(file, is_erased=file.record.call_id in erased) for file in (*_sent(records), *_replies(records))]
    held = _held(audit, database, records, {file.sha256 for file in files if not file.is_erased})
    listed: dict[tuple[str, bool], RecordedFile] = {}
    for file in files:
        if file.sha256 in held and not file.is_erased:
            file = replace(file, content=held[file.sha256][0], held_in=held[file.sha256][1])
        # Release 0.1.0 did not record whether a reply was a file.
        if not file.is_reply or file.content or file.record.details.get("reply_is_file"):
            listed[file.sha256, file.is_reply] = file
    order = {record.id: number for number, record in enumerate(records)}
    return sorted(listed.values(), key=lambda file: order[file.record.id])


def _replies(records: Sequence[Record]) -> Iterator[RecordedFile]:
    for record in records:
        if record.kind == "outcome" and (size := record.details.get("reply_bytes")):
            yield RecordedFile(sha256=record.details["reply_sha256"], size=size, record=record, is_reply=True)


def _sent(records: Sequence[Revealed]) -> Iterator[RecordedFile]:
    for record in records:
        for part in _parts((record.personal or {}).get("arguments")):
            match part:
                case {"sha256": str(digest), "bytes": int(size)} if part.keys() <= _FILE_KEYS:
                    yield RecordedFile(sha256=digest, size=size, record=record, is_reply=False, name=part.get("name"))


def _held(
    audit: AuditLog, database: Database, records: Sequence[Record], digests: Collection[str]
) -> dict[str, tuple[bytes, str]]:
    """Return the bytes that have these digests, each with the place where it was found."""
    callers = {(record.agent, record.user) for record in records if record.agent}
    held: dict[str, tuple[bytes, str]] = {}
    for place, value in _stored(audit, database, records) if digests else ():
        for part in _parts(value):
            content = part.content if isinstance(part, File) else part
            if isinstance(content, bytes):
                opened = (unsealed(audit, agent, user, content) for agent, user in callers)
                content = next((file.content for file, _ in filter(None, opened)), content)
                if (digest := hashlib.sha256(content).hexdigest()) in digests:
                    held.setdefault(digest, (content, place))
    return held


def _stored(audit: AuditLog, database: Database, records: Sequence[Record]) -> Iterator[tuple[str, Any]]:
    """Yield each stored value of these records' calls and runs. They are read singly, since each may be megabytes."""
    for place, column, key_name, shared in _STORES:
        key = column.table.c[key_name]
        ids = sorted({getattr(record, shared) for record in records} - {None})
        for batch in batches(ids, _IDS_AT_ONCE):
            with database.read() as connection:
                owners = connection.scalars(select(key).where(column.table.c[shared].in_(batch))).all()
            for owner in owners:
                with database.read() as connection:
                    encrypted = connection.scalar(select(column).where(key == owner))
                # A value that cannot be decrypted any more is a file that is no longer held.
                with suppress(AuditUnavailable):
                    if encrypted:
                        yield place, audit.keys.decrypt(owner, encrypted)


def _parts(value: Any) -> Iterator[Any]:
    """Yield a value and everything within it."""
    waiting = [value]
    while waiting:
        yield (part := waiting.pop())
        if isinstance(part, Mapping | list):
            waiting += reversed(list(part.values() if isinstance(part, Mapping) else part))
