"""Walking the whole log, a page at a time, to the first thing that is wrong with it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

from sqlalchemy import Column, Connection, Select, exists, func, select

from router.audit import chain, feed, rows, search_terms
from router.audit.archive.files import signed_hash
from router.audit.chain import Checkpoint, CheckpointSigner
from router.audit.records import Record
from router.keyring import Keyring
from router.model.clock import from_micros
from router.model.errors import AuditUnavailable
from router.store.archive_tables import audit_archives
from router.store.audit_tables import (
    UNSEALED,
    audit_checkpoints,
    audit_erasures,
    audit_links,
    audit_records,
    audit_terms,
)

_PAGE = 500
_SEALED_WITHIN = timedelta(minutes=5)
FaultKind = Literal["changed", "removed", "inserted", "reordered", "cut", "rewritten"]


@dataclass(frozen=True)
class Fault:
    kind: FaultKind
    message: str
    record_id: str | None = None
    position: int | None = None
    """In the chain, counted from 1."""


@dataclass(frozen=True, kw_only=True)
class Verification:
    ok: bool
    sealed: int
    """How many records of the chain were found sound."""
    unsealed: int = 0
    """The tail: written by the router, and not yet in the chain."""
    fault: Fault | None = None
    unsealed_since: datetime | None = None
    """The time of the oldest record in the tail."""
    behind: bool = False
    """Whether a record has waited over five minutes for the sealer. The log is sound, but its tail is unprotected."""
    archived: int = 0
    """How many records have been moved to files."""
    skipped: int = 0
    """How many of the chain's first records were not read: the archived ones, or those up to a starting checkpoint."""


def checkpoint_mismatch(size: int) -> Fault:
    return Fault("rewritten", f"The first {size} records are not those that the checkpoint signed.")


class Verifier:
    """One walk through the log. The connection must see one snapshot, or live traffic would look like tampering."""

    def __init__(
        self, connection: Connection, keys: Keyring, signer: CheckpointSigner, kept: Checkpoint | None = None
    ) -> None:
        self._connection, self._keys, self._signer, self._kept = connection, keys.pinned(), signer, kept
        self._key_set = self._keys.current()
        self._size = self._signed = self._unsealed = self._seq = 0
        self._head = chain.START
        self._unsealed_since: datetime | None = None

    def run(self, now: datetime, *, from_checkpoint: bool = False) -> Verification:
        """Check the records in the database, or only those after the kept checkpoint."""
        fault = self._foreign_checkpoint() or self._skip_archived()
        archived = self._size
        fault = fault or (self._skip_to_checkpoint() if from_checkpoint else None)
        skipped, after = self._size, self._seq
        fault = fault or self._in_chain(after=skipped if skipped > archived else None) or self._at_end()
        stray, seq = self._outside_chain(after)
        if stray and (fault is None or (seq < self._seq and stray.record_id != fault.record_id)):
            fault = stray
        since = self._unsealed_since
        return Verification(
            ok=fault is None,
            sealed=self._size - skipped,
            archived=archived,
            skipped=skipped,
            unsealed=self._unsealed,
            fault=fault,
            unsealed_since=since,
            behind=since is not None and now - since > _SEALED_WITHIN,
        )

    def up_to(self, size: int) -> Fault | None:
        """Check the chain as far as the first checkpoint from this size on whose key is not retired."""
        stored, trusted = audit_checkpoints.c, [key.id for key in self._key_set.all("signing")]
        first = select(stored.size).where(stored.size >= size, stored.key_id.in_(trusted)).order_by(stored.size)
        end = self._connection.scalar(first.limit(1))
        fault = self._skip_archived() or self._in_chain(up_to=end)
        return fault or (None if self._signed == end else self._at_end())

    def _skip_archived(self) -> Fault | None:
        """Start after the archived records. A genuine record must vouch for them, or anyone could cut the start."""
        listed = self._connection.execute(select(audit_archives).order_by(audit_archives.c.size.desc()).limit(1))
        if (newest := listed.first()) is None:
            return None
        row = self._connection.execute(select(audit_records).where(audit_records.c.id == newest.record_id)).first()
        record = rows.parse_record(row.body) if row and rows.is_genuine(self._key_set, row) else None
        if record is None or (record.kind, record.details.get("size")) != ("archive", newest.size):
            return Fault("removed", f"No record says that the first {newest.size} records were archived.", None, 1)
        # The last file's records may not all have been deleted yet.
        first = feed.first_position(self._connection)
        size = newest.size if first is None else max(min(first - 1, newest.size), 0)
        if (head := signed_hash(self._connection, self._signer, size)) is None:
            return Fault("rewritten", f"No checkpoint signs the {size} archived records.", None, size + 1)
        self._size = self._signed = size
        self._head = head
        return None

    def _skip_to_checkpoint(self) -> Fault | None:
        """Start after the kept checkpoint, if the chain has its hash in that place."""
        if self._kept is None or self._kept.size <= self._size:
            return None
        size = self._kept.size
        link = self._connection.execute(select(audit_links).where(audit_links.c.position == size)).first()
        if link is None:
            return Fault(
                "cut", f"The log was cut: it lacks record number {size}, which a checkpoint signed.", None, size
            )
        if link.hash != bytes.fromhex(self._kept.hash):
            return checkpoint_mismatch(size)
        self._size = self._signed = size
        self._head, self._seq = link.hash, link.seq
        return None

    def _foreign_checkpoint(self) -> Fault | None:
        kept = self._kept
        if kept and not self._signer.has_signed(kept):
            return Fault("rewritten", "This log did not sign the checkpoint: one of the two was replaced or edited.")
        return None

    def _in_chain(self, *, after: int | None = None, up_to: int | None = None) -> Fault | None:
        links = audit_links.c
        linked = select(links.position, links.record_id, links.hash, audit_records)
        linked = linked.join_from(audit_links, audit_records, links.seq == audit_records.c.seq, isouter=True)
        if up_to is not None:
            linked = linked.where(links.position <= up_to)
        for page in self._pages(linked, links.position, after):
            inspector = _PageInspector(self._connection, self._keys, page)
            within = audit_checkpoints.c.size.between(page[0].position, page[-1].position)
            checkpoints = {row.size: row for row in self._connection.execute(select(audit_checkpoints).where(within))}
            for row in page:
                if fault := self._link(row, inspector) or self._signatures(row, checkpoints.get(row.position)):
                    return fault
                self._size, self._seq = row.position, max(self._seq, row.seq)
        return None

    def _link(self, row: Any, inspector: "_PageInspector") -> Fault | None:
        position = self._size + 1

        def fault(kind: FaultKind, how: str) -> Fault:
            return Fault(
                kind, f"Record {row.record_id}, number {position}, was {kind}: {how}.", row.record_id, position
            )

        if row.position < position:
            return fault("inserted", "it stands before the start of the chain")
        if row.position > position:
            return Fault("removed", f"Record number {position}, before {row.record_id}, was removed.", None, position)
        if row.id != row.record_id and self._connection.scalar(
            select(exists().where(audit_records.c.id == row.record_id))
        ):
            return fault("reordered", "it is not where it was sealed")
        if row.id is None:
            return fault("removed", "only its link is left")
        if not rows.is_genuine(self._key_set, row):
            return fault("changed", "its body is not the one that was written")
        record = rows.parse_record(row.body)
        if record.id != row.record_id:
            return fault("reordered", f"record {record.id} stands in its place")
        self._head = chain.extend(self._head, row.seq, chain.digest(row.body))
        if self._head != row.hash:
            return fault("reordered", "it does not follow the record that it was sealed after")
        flaw = inspector.flaw(row, record, linked=True)
        return fault("changed", flaw) if flaw else None

    def _signatures(self, row: Any, stored: Any) -> Fault | None:
        if stored is not None:
            checkpoint = self._signer.stored(stored)
            if checkpoint is None or checkpoint.hash != self._head.hex():
                message = f"Records {self._signed + 1} to {row.position} do not match the checkpoint that sealed them."
                return Fault("rewritten", message, None, self._signed + 1)
            # Anyone may hold a retired key, so what it signed counts only once a later checkpoint covers it.
            if not self._key_set.is_retired(checkpoint.key_id):
                self._signed = row.position
        if self._kept and self._kept.size == row.position and self._kept.hash != self._head.hex():
            return checkpoint_mismatch(row.position)
        return None

    def _at_end(self) -> Fault | None:
        promised = max(feed.chain_size(self._connection), self._kept.size if self._kept else 0)
        if promised > self._size:
            message = f"The log was cut: it has {self._size} sealed records, and a checkpoint signed {promised}."
            return Fault("cut", message, None, self._size + 1)
        if self._signed < self._size:
            message = f"No checkpoint signs records {self._signed + 1} to {self._size} of the chain."
            return Fault("rewritten", message, None, self._signed + 1)
        return None

    def _outside_chain(self, after: int) -> tuple[Fault | None, int]:
        """Count the unsealed records. Return the first fault among the rows outside the chain, with its `seq`."""
        unlinked = select(audit_records).where(~exists().where(audit_links.c.seq == audit_records.c.seq))
        if after:
            # A record may commit after a later one, so the tail can begin before the checkpoint's last record.
            oldest = self._connection.scalar(select(func.min(audit_records.c.seq)).where(UNSEALED))
            after = min(after, oldest - 1) if oldest else after
        found: tuple[Fault | None, int] = None, 0
        for page in self._pages(unlinked, audit_records.c.seq, after or None):
            inspector = _PageInspector(self._connection, self._keys, page)
            for row in page:
                if not (fault := self._stray(row, inspector)):
                    self._unsealed += 1
                    written = from_micros(row.at)
                    self._unsealed_since = min(written, self._unsealed_since or written)
                elif found[0] is None:
                    found = fault, row.seq
        return found

    def _stray(self, row: Any, inspector: "_PageInspector") -> Fault | None:
        record = rows.parse_record(row.body) if rows.is_genuine(self._key_set, row) else None
        if record is None or record.id != row.id:
            return Fault("inserted", f"Record {row.id} was inserted, or changed before it was sealed.", row.id)
        if row.sealed:
            return Fault("inserted", f"Record {row.id} is marked as sealed, and is not in the chain.", row.id)
        flaw = inspector.flaw(row, record, linked=False)
        return Fault("changed", f"Record {row.id} was changed: {flaw}.", row.id) if flaw else None

    def _pages(self, query: Select[Any], order: Column[Any], after: int | None) -> Iterator[Sequence[Any]]:
        query = query.order_by(order).limit(_PAGE)
        page = self._connection.execute(query if after is None else query.where(order > after)).all()
        while page:
            yield page
            page = self._connection.execute(query.where(order > getattr(page[-1], order.name))).all()


class StoredValues:
    """The personal values of one page of records, and the marks of those that were erased."""

    def __init__(self, connection: Connection, keys: Keyring, ids: Sequence[str]) -> None:
        self._keys, self._key_set = keys, keys.current()
        self.rows = rows.fetch_values(connection, ids)
        erased = audit_erasures.c.record_id.in_([id_ for id_ in ids if id_ not in self.rows])
        self._erasures = {row.record_id: row for row in connection.execute(select(audit_erasures).where(erased))}

    def opened(self, record: Record) -> tuple[str | None, Any]:
        """Return what is wrong with a genuine record's values, if anything, and the values if it has any."""
        stored = self.rows.get(record.id)
        if stored is None:
            erased = record.commitment is None or self._was_erased(record.id)
            return None if erased else "its personal values were removed, and no erasure accounts for that", None
        try:
            return None, rows.decrypt_values(self._keys, stored, commitment=record.commitment or "")
        except AuditUnavailable:
            return "its personal values are not those that were written", None

    def _was_erased(self, record_id: str) -> bool:
        erasure = self._erasures.get(record_id)
        return erasure is not None and rows.is_erasure(self._key_set, erasure)


class _PageInspector:
    """Checks the index columns, personal values and search terms of one page of records."""

    def __init__(self, connection: Connection, keys: Keyring, page: Sequence[Any]) -> None:
        self._keys, self._key_set = keys, keys.current()
        self._values = StoredValues(connection, keys, [row.id for row in page if row.id is not None])
        self._terms: dict[int, set[tuple[int, int]]] = defaultdict(set)
        of_page = audit_terms.c.seq.in_([row.seq for row in page if row.id is not None])
        for term, at, seq in connection.execute(select(audit_terms).where(of_page)).all():
            self._terms[seq].add((term, at))

    def flaw(self, row: Any, record: Record, *, linked: bool) -> str | None:
        """Describe what was changed around a genuine body, or return None."""
        if column := rows.mismatched_column(row, record):
            return f"its column `{column}` disagrees with its body"
        if linked and not row.sealed:
            return "it is in the chain, and marked as unsealed"
        flaw, values = self._values.opened(record)
        if flaw or (stored := self._values.rows.get(record.id)) is None:
            return flaw
        indexed = self._terms[row.seq]
        if len(stored.ciphertext) > search_terms.MOST_INDEXED_BYTES and indexed == {(search_terms.TOO_MANY, row.at)}:
            return None
        if linked and indexed != {
            (term, row.at) for term in search_terms.of_values(self._key_set, values, stored.key_id)
        }:
            return "its search terms disagree with its personal values"
        return None
