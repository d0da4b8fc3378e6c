"""Whether stored records, with their index columns, personal values and search terms, are as they were written."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, select

from router.audit import rows, terms
from router.audit.keys import Keys
from router.audit.records import Record
from router.model.errors import AuditUnavailable
from router.store.tables import audit_erasures, audit_terms


class Inspection:
    """Of one page of rows."""

    def __init__(self, connection: Connection, keys: Keys, page: Sequence[Any]) -> None:
        self._keys, self._key = keys, keys.current()
        ids = [row.id for row in page if row.id is not None]
        self._values = rows.values_of(connection, ids)
        erased = audit_erasures.c.record_id.in_([one for one in ids if one not in self._values])
        self._erasures = {row.record_id: row for row in connection.execute(select(audit_erasures).where(erased))}
        self._terms: dict[int, set[tuple[int, int]]] = defaultdict(set)
        of_page = audit_terms.c.seq.in_([row.seq for row in page if row.id is not None])
        for term, at, seq in connection.execute(select(audit_terms).where(of_page)).all():
            self._terms[seq].add((term, at))

    def flaw(self, row: Any, record: Record, *, linked: bool) -> str | None:
        """What was changed around a genuine body."""
        if column := rows.disagreement(row, record):
            return f"its column `{column}` disagrees with its body"
        if linked and not row.sealed:
            return "it is in the chain, and marked as unsealed"
        stored = self._values.get(record.id)
        if stored is None:
            erased = record.commitment is None or self._was_erased(record.id)
            return None if erased else "its personal values were removed, and no erasure accounts for that"
        try:
            values = rows.opened(self._keys, stored, commitment=record.commitment or "")
        except AuditUnavailable:
            return "its personal values are not those that were written"
        indexed = self._terms[row.seq]
        if len(stored.ciphertext) > terms.MOST_INDEXED_BYTES and indexed == {(terms.TOO_MANY, row.at)}:
            return None
        if linked and indexed != {(term, row.at) for term in terms.of_values(self._key, values)}:
            return "its search terms disagree with its personal values"
        return None

    def _was_erased(self, record_id: str) -> bool:
        erasure = self._erasures.get(record_id)
        return erasure is not None and erasure.mac == rows.erasure_mac(self._key, record_id, erasure.erased_by)
