"""Writing records, and reading them back."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields
from decimal import Decimal
from typing import Any, TypeVar

import msgspec
from cryptography.exceptions import InvalidTag
from sqlalchemy import Connection, insert, select

from router.audit.keys import Keys
from router.audit.records import FORMAT, Event, Record, new_id
from router.model import exactjson
from router.model.clock import Clock, to_micros
from router.model.errors import AuditUnavailable, Denied, StoreUnavailable
from router.model.settings import DEV
from router.store import tables
from router.store.database import Database

_RECORD = msgspec.json.Decoder(Record, float_hook=Decimal)
_EVENT_FIELDS = [one.name for one in fields(Event)]
_INSERT_RECORD, _INSERT_VALUES = insert(tables.audit_records), insert(tables.audit_values)
_PAGE = 500
_SALT_BYTES = 16
T = TypeVar("T")


class AuditLog:
    """Records are immutable. Personal values are encrypted in a table of their own."""

    def __init__(self, database: Database, keys: Keys, clock: Clock) -> None:
        self._database = database
        self.keys = keys
        self._clock = clock

    def write(self, event: Event, personal: Mapping[str, Any] | None = None) -> str:
        """Commit one record, durably, or raise AuditUnavailable."""
        return self.commit(lambda connection: self.append(connection, event, personal))

    def commit(self, work: Callable[[Connection], T]) -> T:
        """Run `work` in a durable transaction, for whatever must stand or fall with a record."""
        try:
            with self._database.write() as connection:
                return work(connection)
        except StoreUnavailable as error:
            raise AuditUnavailable(f"The audit record could not be written. {error}") from None

    def append(self, connection: Connection, event: Event, personal: Mapping[str, Any] | None = None) -> str:
        """Add a record to the caller's transaction, and return its id."""
        record_id, now = new_id(), self._clock.now()
        body = {"format": FORMAT, "id": record_id, "at": now}
        body |= {name: value for name in _EVENT_FIELDS if (value := getattr(event, name)) is not None}
        if personal:
            key, plaintext = self.keys.current(), os.urandom(_SALT_BYTES) + exactjson.dumps(personal)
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

    def reveal(self, record_ids: str | Iterable[str], *, reason: str, actor: str | None = None) -> dict[str, Any]:
        """The personal values of these records, by id; one that has none, or whose values are erased, is left out.

        One `reveal` record is committed first, so nothing is read unrecorded. Outside `dev` it must name an actor.
        """
        ids = [record_ids] if isinstance(record_ids, str) else list(dict.fromkeys(record_ids))
        with self._database.read() as connection:
            environment = connection.scalar(select(tables.deployment.c.environment))
        if environment != DEV and not (actor and actor.strip()):
            message = f"In {environment}, whoever reads personal values must be named."
            raise Denied(message, hint="Pass actor=, or --actor in the terminal.")
        self.write(Event(kind="reveal", actor=actor, details={"reason": reason, "records": ids}))
        table = tables.audit_values
        revealed: dict[str, Any] = {}
        for start in range(0, len(ids), _PAGE):
            with self._database.read() as connection:
                rows = connection.execute(select(table).where(table.c.record_id.in_(ids[start : start + _PAGE]))).all()
            revealed |= {row.record_id: self._opened(*row) for row in rows}
        return revealed

    def pseudonym(self, text: str) -> str:
        """A stable name for a personal text, against which no guess can be tested without the key."""
        return self.keys.current().derive(f"pseudonym {text}").hex()

    def _opened(self, record_id: str, key_id: str, ciphertext: bytes) -> Any:
        try:
            return exactjson.loads(self.keys.get(key_id).decrypt(record_id, ciphertext)[_SALT_BYTES:])
        except (InvalidTag, ValueError):
            hint = "They were changed after they were written. Restore the database from a backup."
            raise AuditUnavailable(f"The personal values of record {record_id} cannot be read.", hint=hint) from None

    def records(
        self,
        *,
        call_id: str | None = None,
        run_id: str | None = None,
        agent: str | None = None,
        user: str | None = None,
        api: str | None = None,
        kind: str | Sequence[str] | None = None,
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
        }
        conditions = [table.c[name] == value for name, value in wanted.items() if value is not None]
        if kind is not None:
            conditions.append(table.c.kind.in_([kind] if isinstance(kind, str) else kind))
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
