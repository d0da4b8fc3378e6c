"""Moving all that is stored to the current keys. It goes in short transactions, and skips what has been moved."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Column, Select, bindparam, delete, func, insert, select, update

from router.audit import rows, search_terms
from router.audit.archive import stubs
from router.audit.sealer import BATCH_PAUSE_S, LOCK
from router.keyring import Keyring, KeySet
from router.keyring.columns import ENCRYPTED
from router.keyring.keys import ID_LENGTH
from router.model.errors import AuditUnavailable
from router.store.archive_tables import audit_stubs
from router.store.audit_tables import audit_erasures, audit_records, audit_terms, audit_values
from router.store.database import Database, take_lock
from router.store.tables import api_keys

_PAGE = 100


@dataclass
class Reencrypter:
    """One pass over the database. What is erased or rewritten while it runs is left as the other writer made it."""

    keyring: Keyring
    keys: KeySet
    database: Database
    reencrypted: int = 0
    unreadable: int = 0

    def run(self) -> "Reencrypter":
        self._personal_values()
        for column in ENCRYPTED:
            self._stored_calls(column)
        self._erasure_marks()
        self._stubs()
        self._api_keys()
        return self

    def _personal_values(self) -> None:
        values, records = audit_values.c, audit_records.c
        query = select(audit_values, records.seq, records.at)
        query = query.join_from(audit_values, audit_records, values.record_id == records.id, isouter=True)
        # The sealer indexes a value by its key, so one that it has yet to reach must keep that key.
        query = query.where(values.key_id != self.keys.encryption.id, records.sealed | records.id.is_(None))
        for page in self._pages(query, values.record_id, _PAGE):
            if moved := [found for row in page if (found := self._moved(row))]:
                self._store_values(moved)

    def _moved(self, row: Any) -> tuple[Any, bytes, set[int]] | None:
        """Return a row with its new ciphertext and search terms, or None if it is damaged."""
        try:
            values = rows.decrypt_values(self.keyring, row)
        except AuditUnavailable:
            self.unreadable += 1
            return None
        plaintext = self.keyring.get(row.key_id).decrypt(row.record_id, row.ciphertext)
        is_too_large = len(row.ciphertext) > search_terms.MOST_INDEXED_BYTES
        terms = {search_terms.TOO_MANY} if is_too_large else search_terms.of_values(self.keys, values)
        return row, self.keys.encryption.encrypt(row.record_id, plaintext), terms

    def _store_values(self, moved: Sequence[tuple[Any, bytes, set[int]]]) -> None:
        name = audit_values.c.record_id
        with self.database.write() as connection:
            take_lock(connection, LOCK)
            kept = set(connection.scalars(select(name).where(name.in_([row.record_id for row, _, _ in moved]))))
            if not (moved := [one for one in moved if one[0].record_id in kept]):
                return
            new = [{"name": row.record_id, "ciphertext": ciphertext} for row, ciphertext, _ in moved]
            change = update(audit_values).where(name == bindparam("name"))
            connection.execute(change.values(key_id=self.keys.encryption.id, ciphertext=bindparam("ciphertext")), new)
            # The values of an archived record stay, and have no terms.
            seq = audit_records.c.seq
            present = set(connection.scalars(select(seq).where(seq.in_([row.seq for row, _, _ in moved]))))
            connection.execute(delete(audit_terms).where(audit_terms.c.seq.in_(present)))
            indexed = [(row, terms) for row, _, terms in moved if row.seq in present]
            if found := [{"term": term, "at": row.at, "seq": row.seq} for row, terms in indexed for term in terms]:
                connection.execute(insert(audit_terms), found)
        self.reencrypted += len(moved)

    def _stored_calls(self, column: Column[Any]) -> None:
        (name,) = column.table.primary_key
        is_old = func.substr(column, 1, ID_LENGTH) != self.keys.encryption.id.encode()
        for page in self._pages(select(name, column).where(is_old), name, rows.VALUES_AT_ONCE):
            for owner, old in page:
                try:
                    new = self.keyring.encrypt_bytes(owner, self.keyring.decrypt_bytes(owner, old))
                except AuditUnavailable:
                    self.unreadable += 1
                    continue
                # A row at a time, so that it holds no lock while it waits for a call's.
                with self.database.write() as connection:
                    change = update(column.table).where(name == owner, column == old).values({column: new})
                    self.reencrypted += connection.execute(change).rowcount

    def _erasure_marks(self) -> None:
        name = audit_erasures.c.record_id
        change = update(audit_erasures).where(name == bindparam("name")).values(mac=bindparam("mac"))
        for page in self._pages(select(audit_erasures), name, _PAGE):
            marks = [(row, rows.erasure_mac(self.keys, row.record_id, row.erased_by)) for row in page]
            due = [(row, mac) for row, mac in marks if mac != row.mac and rows.is_erasure(self.keys, row)]
            if due:
                with self.database.write() as connection:
                    connection.execute(change, [{"name": row.record_id, "mac": mac} for row, mac in due])

    def _stubs(self) -> None:
        seq = audit_stubs.c.seq
        change = update(audit_stubs).where(seq == bindparam("name")).values(mac=bindparam("mac"))
        for page in self._pages(select(audit_stubs), seq, _PAGE):
            macs = [(row, stubs.mac(self.keys, row._mapping)) for row in page]
            if due := [(row, mac) for row, mac in macs if mac != row.mac and stubs.is_genuine(self.keyring, row)]:
                with self.database.write() as connection:
                    connection.execute(change, [{"name": row.seq, "mac": mac} for row, mac in due])

    def _api_keys(self) -> None:
        for page in self._pages(select(api_keys.c.id, api_keys.c.hash), api_keys.c.id, _PAGE):
            for name, stamped in page:
                if (digest := self.keys.unstamp(stamped)) and (new := self.keys.stamp(digest)) != stamped:
                    with self.database.write() as connection:
                        connection.execute(update(api_keys).where(api_keys.c.id == name).values(hash=new))

    def _pages(self, query: Select[Any], name: Column[Any], size: int) -> Iterator[Sequence[Any]]:
        rest = query
        while True:
            with self.database.read() as connection:
                page = connection.execute(rest.order_by(name).limit(size)).all()
            if not page:
                return
            yield page
            rest = query.where(name > getattr(page[-1], name.name))
            time.sleep(BATCH_PAUSE_S)
