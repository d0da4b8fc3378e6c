"""Writing records. This is on the path of every call, so all else is left to the sealer."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from sqlalchemy import Connection, bindparam, insert

from router.audit import rows
from router.audit.chain import CheckpointSigner
from router.audit.records import Event
from router.audit.sealer import Sealer
from router.keyring import Keyring
from router.model.clock import Clock
from router.model.errors import AuditUnavailable, RouterError, StoreUnavailable
from router.store import audit_tables
from router.store.database import Database
from router.store.statements import Statement

_INSERT_RECORD = Statement(insert(audit_tables.audit_records), columns=audit_tables.audit_records.c.keys()[1:])
_INSERT_VALUES = Statement(insert(audit_tables.audit_values), columns=["record_id", "key_id", "ciphertext"])
_INSERT_BOTH = insert(audit_tables.audit_records).add_cte(
    insert(audit_tables.audit_values)
    .values({column.name: bindparam(column.name) for column in audit_tables.audit_values.c})
    .cte()
)
"""One round trip to PostgreSQL in place of two."""
T = TypeVar("T")


class Journal:
    """The writing half of the audit log. Records are immutable, and personal values are encrypted apart."""

    def __init__(
        self,
        database: Database,
        keys: Keyring,
        clock: Clock,
        origin: str,
        on_append: Callable[[], None] | None = None,
    ) -> None:
        self._database = database
        self.keys = keys
        self._clock = clock
        self._on_append = on_append
        self._sealer = Sealer(database, keys, origin, clock)

    @property
    def signer(self) -> CheckpointSigner:
        return self._sealer.signer

    def write(self, event: Event, personal: Mapping[str, Any] | None = None) -> str:
        """Commit one record, durably, or raise AuditUnavailable."""
        return self.commit(lambda connection: self.append(connection, event, personal))

    def commit(self, work: Callable[[Connection], T]) -> T:
        """Run `work` in a durable transaction, for whatever must stand or fall with a record."""
        try:
            # A new root key may have to be fetched, which is better done before the transaction.
            self.keys.current()
            return self._database.commit(work)
        except StoreUnavailable as error:
            raise AuditUnavailable(f"The audit record could not be written. {error}") from None

    def append(self, connection: Connection, event: Event, personal: Mapping[str, Any] | None = None) -> str:
        """Add a record to the caller's transaction, and return its id."""
        row, values = rows.build_rows(self.keys.current(connection), event, personal, self._clock.now())
        if values and not self._database.is_sqlite:
            connection.execute(_INSERT_BOTH, {**row, **values})
        else:
            if values:
                _INSERT_VALUES.write(connection, [values])
            _INSERT_RECORD.write(connection, [row])
        self._sealer.wake()
        if self._on_append:
            self._on_append()
        return str(row["id"])

    def pseudonym(self, text: str) -> str:
        """Return a stable name for a personal text, against which no guess can be tested without the key."""
        return self.keys.naming.derive(f"pseudonym {text}").hex()

    def seal(self) -> None:
        """Chain and sign what is committed now, instead of within seconds."""
        self._sealer.seal()

    def try_to_seal(self, *, wait: bool) -> None:
        """Seal for a reader of the chain, who can still read what was sealed before if this fails."""
        with suppress(RouterError):
            self._sealer.seal(wait=wait)

    def close(self) -> None:
        self._sealer.close()
