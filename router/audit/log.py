"""Writing records, and reading them back."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from dataclasses import fields
from decimal import Decimal
from typing import Any

import msgspec
from sqlalchemy import Connection, insert, select

from router.audit.keys import Keys
from router.audit.records import FORMAT, Event, Record, new_id
from router.model import exactjson
from router.model.clock import Clock, to_micros
from router.model.errors import AuditUnavailable, StoreUnavailable
from router.store import tables
from router.store.database import Database

_RECORD = msgspec.json.Decoder(Record, float_hook=Decimal)
_EVENT_FIELDS = [one.name for one in fields(Event)]
_INSERT_RECORD, _INSERT_VALUES = insert(tables.audit_records), insert(tables.audit_values)
_PAGE = 500


class AuditLog:
    """Records are immutable. Personal values are encrypted in a table of their own."""

    def __init__(self, database: Database, keys: Keys, clock: Clock) -> None:
        self._database = database
        self._keys = keys
        self._clock = clock

    def write(self, event: Event, personal: Mapping[str, Any] | None = None) -> str:
        """Commit one record, durably, or raise AuditUnavailable."""
        try:
            with self._database.write() as connection:
                return self.append(connection, event, personal)
        except StoreUnavailable as error:
            raise AuditUnavailable(f"The audit record could not be written. {error}") from None

    def append(self, connection: Connection, event: Event, personal: Mapping[str, Any] | None = None) -> str:
        """Add a record to the caller's transaction, and return its id."""
        record_id, now = new_id(), self._clock.now()
        body = {"format": FORMAT, "id": record_id, "at": now}
        body |= {name: value for name in _EVENT_FIELDS if (value := getattr(event, name)) is not None}
        if personal:
            key, plaintext = self._keys.current(), os.urandom(16) + exactjson.dumps(personal)
            body["commitment"] = hashlib.sha256(plaintext).hexdigest()
            sealed = {
                "record_id": record_id,
                "key_id": key.id,
                "ciphertext": key.encrypt(record_id, plaintext),
            }
            connection.execute(_INSERT_VALUES, sealed)
        columns = {
            name: body.get(name)
            for name in ("kind", "call_id", "run_id", "agent", "api", "version", "operation", "outcome")
        }
        connection.execute(
            _INSERT_RECORD,
            {
                "id": record_id,
                "at": to_micros(now),
                "user_id": event.user,
                "body": exactjson.dumps(body),
                **columns,
            },
        )
        return record_id

    def records(
        self,
        *,
        call_id: str | None = None,
        run_id: str | None = None,
        agent: str | None = None,
        user: str | None = None,
        api: str | None = None,
        kind: str | None = None,
        last: int | None = None,
    ) -> Iterator[Record]:
        """The matching records, oldest first, read a page at a time. `last` keeps only the newest few."""
        table = tables.audit_records
        wanted = {
            "call_id": call_id,
            "run_id": run_id,
            "agent": agent,
            "user_id": user,
            "api": api,
            "kind": kind,
        }
        conditions = [table.c[name] == value for name, value in wanted.items() if value is not None]
        after = 0
        if last is not None:
            newest = (
                select(table.c.seq)
                .where(*conditions)
                .order_by(table.c.seq.desc())
                .offset(min(max(last, 0), 2**62))
                .limit(1)
            )
            with self._database.read() as connection:
                after = connection.scalar(newest) or 0
        query = select(table.c.seq, table.c.body).where(*conditions).order_by(table.c.seq).limit(_PAGE)
        while True:
            with self._database.read() as connection:
                rows = connection.execute(query.where(table.c.seq > after)).all()
            yield from (_RECORD.decode(row.body) for row in rows)
            if len(rows) < _PAGE:
                return
            after = rows[-1].seq
