"""A record and its personal values, as the database holds them."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import fields
from datetime import datetime
from decimal import Decimal
from operator import attrgetter
from typing import Any, TypeVarTuple

import msgspec
from cryptography.exceptions import InvalidTag
from sqlalchemy import ColumnElement, CompoundSelect, Connection, Select, UnaryExpression, select, union_all
from sqlalchemy.sql.operators import custom_op

from router.audit.records import DAMAGED, FORMAT, Event, Record, new_id
from router.exact import exactjson
from router.keyring import Keyring, KeySet
from router.model.clock import from_micros, to_micros
from router.model.errors import AuditUnavailable
from router.store.audit_tables import SEALED, UNSEALED, audit_records, audit_values

_RECORD = msgspec.json.Decoder(Record, float_hook=Decimal)
_EVENT_FIELDS = [field.name for field in fields(Event)]
_REPEATED = ("kind", "call_id", "attempt", "run_id", "trace_id", "agent", "api", "version", "operation", "outcome")
_of_event, _repeated = attrgetter(*_EVENT_FIELDS), attrgetter(*_REPEATED)
VALUES_AT_ONCE = 20
"""How many personal values or stored calls are read at once. Each may be megabytes."""
_SALT_BYTES = 16
_LONGEST_COLUMN_BYTES = 2000
"""PostgreSQL refuses an index row of more than 2,704 bytes."""
Columns = TypeVarTuple("Columns")


def build_rows(
    key_set: KeySet, event: Event, personal: Mapping[str, Any] | None, now: datetime
) -> tuple[dict[str, Any], dict[str, Any] | None]:
    """Return the row of a new record, and that of its personal values if it has any."""
    record_id, values = new_id(), None
    body = {"format": FORMAT, "id": record_id, "at": now}
    body |= {name: value for name, value in zip(_EVENT_FIELDS, _of_event(event), strict=True) if value is not None}
    if personal:
        plaintext = os.urandom(_SALT_BYTES) + exactjson.dumps(personal)
        body["commitment"] = hashlib.sha256(plaintext).hexdigest()
        ciphertext = key_set.encryption.encrypt(record_id, plaintext)
        values = {"record_id": record_id, "key_id": key_set.encryption.id, "ciphertext": ciphertext}
    stored = exactjson.dumps(body)
    mac = key_set.authentication.mac(b"record", stored)
    return columns(event, record_id, now) | {"body": stored, "mac": mac, "sealed": False}, values


def columns(event: Event, record_id: str, at: datetime) -> dict[str, Any]:
    """Return the columns in which a row repeats parts of its body, for queries."""
    repeated = dict(zip(_REPEATED, map(indexable, _repeated(event)), strict=True))
    return dict(repeated, id=record_id, at=to_micros(at), user_id=indexable(event.user))


def indexable(value: Any) -> Any:
    """Return a column's value, or its start and digest if it is too long for an index. The body keeps it whole."""
    if not isinstance(value, str) or len(encoded := value.encode()) <= _LONGEST_COLUMN_BYTES:
        return value
    # No caller's name has a tab, so none can pass for this.
    return f"{value[:100]}\tsha256:{hashlib.sha256(encoded).hexdigest()}"


def overlong_columns(row: Any) -> dict[str, Any]:
    """Return the indexable form of each column that is too long. Earlier releases wrote such columns whole."""
    stored = row._mapping
    return {name: short for name in (*_REPEATED, "user_id") if (short := indexable(stored[name])) != stored[name]}


def mismatched_column(row: Any, record: Record) -> str | None:
    """Return the name of the first column that disagrees with the body."""
    stored, expected = row._mapping, columns(record, record.id, record.at)
    return next(
        (name for name, value in expected.items() if value not in (stored[name], indexable(stored[name]))), None
    )


def is_genuine(key_set: KeySet, row: Any) -> bool:
    """Say whether the router wrote this body. A retired key counts only for a record that the chain vouches for."""
    # SQLite lets any column hold any type.
    return isinstance(row.body, bytes) and key_set.is_authentic(b"record", row.body, row.mac, retired=bool(row.sealed))


def parse_record(body: bytes) -> Record:
    try:
        return _RECORD.decode(body)
    except (ValueError, TypeError, RecursionError):
        raise AuditUnavailable("An audit record cannot be read.", hint="Run `router audit verify`.") from None


def checked_record(keys: Keyring, row: Any) -> Record:
    """Return a row's record if the router wrote it. Otherwise return one of the kind `damaged`, to stand in its place.

    What such a row claims is kept among the details, so that no reader takes it for a fact.
    """
    # Another replica may have written it under a key that is newer than those in memory.
    if is_genuine(keys.current(), row) or is_genuine(keys.latest(), row):
        return parse_record(row.body)
    try:
        claims = {name: value for name, value in vars(parse_record(row.body)).items() if value is not None}
        outcome, details = "failed_verification", {"claims": claims}
    except AuditUnavailable:
        outcome, details = "unreadable", {}
    return Record(format=FORMAT, id=row.id, at=from_micros(row.at), kind=DAMAGED, outcome=outcome, details=details)


def erasure_mac(key_set: KeySet, record_id: str, erased_by: str) -> bytes:
    return key_set.authentication.mac(b"erasure", f"{record_id} {erased_by}".encode())


def is_erasure(key_set: KeySet, mark: Any, *, retired: bool = False) -> bool:
    """Say whether the router wrote this row of `audit_erasures`."""
    return key_set.is_authentic(b"erasure", f"{mark.record_id} {mark.erased_by}".encode(), mark.mac, retired=retired)


def sealed_or_not(query: Select[*Columns]) -> CompoundSelect[*Columns]:
    """Run a query over the sealed records and the unsealed tail in one statement, so that it misses none."""
    return union_all(query.where(SEALED), query.where(UNSEALED))


def unindexed(name: str, *, is_sqlite: bool) -> ColumnElement[Any]:
    """Return a column whose index SQLite will not use. It has no statistics, and might choose that one wrongly."""
    column = audit_records.c[name]
    return UnaryExpression(column, operator=custom_op("+"), type_=column.type) if is_sqlite else column


def fetch_values(connection: Connection, record_ids: Sequence[str]) -> dict[str, Any]:
    """Return the rows of encrypted personal values, by record id."""
    found = connection.execute(select(audit_values).where(audit_values.c.record_id.in_(record_ids)))
    return {row.record_id: row for row in found.all()}


def decrypt_values(keys: Keyring, row: Any, *, commitment: str | None = None) -> Any:
    with suppress(InvalidTag, ValueError, TypeError):
        plaintext = keys.get(row.key_id).decrypt(row.record_id, row.ciphertext)
        if commitment is None or commitment == hashlib.sha256(plaintext).hexdigest():
            return exactjson.loads(plaintext[_SALT_BYTES:])
    hint = "They were changed after they were written. Restore the database from a backup."
    raise AuditUnavailable(f"The personal values of record {row.record_id} cannot be read.", hint=hint)
