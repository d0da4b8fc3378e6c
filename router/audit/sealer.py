"""Chaining committed records, signing the chain, and indexing both records and values, off the path of a call."""

import logging
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, exists, func, insert, select, update
from sqlalchemy.dialects import postgresql, sqlite

from router.audit import chain, rows, search_terms
from router.audit.chain import Checkpoint, CheckpointSigner
from router.keyring import Keyring
from router.model.clock import Clock, to_micros
from router.model.errors import AuditUnavailable, RouterError
from router.store.audit_tables import UNSEALED, audit_checkpoints, audit_links, audit_records, audit_terms, audit_values
from router.store.database import Database, take_lock
from router.store.statements import Statement

LOCK = 0x6175646974
"""Held by whoever seals, erases, holds or reconciles, so that none of them overlaps another."""
BATCH_PAUSE_S = 0.005
"""The pause between the transactions of a long job. Locks are not fair, so without it calls would be kept waiting."""

_BATCH = 200
_BATCH_TERMS = 4000
_LINKED = exists().where(audit_links.c.seq == audit_records.c.seq)
_PERIOD_S = 1.0
_IDLE_ROUNDS = 3
_INSERT_LINKS = Statement(insert(audit_links))
_INSERT_TERMS = Statement(
    sqlite.insert(audit_terms).on_conflict_do_nothing(),
    postgresql=postgresql.insert(audit_terms).on_conflict_do_nothing(),
)
_log = logging.getLogger("router.audit")


@dataclass(frozen=True, kw_only=True)
class _PreparedRecord:
    """All that sealing needs of one record. It is worked out before the write transaction, which calls wait for."""

    seq: int
    id: str
    at: int
    digest: bytes
    terms: set[int]
    shortened_columns: dict[str, Any]


class Sealer:
    """Chains, signs and indexes committed records, in a thread that runs while records are being written."""

    def __init__(self, database: Database, keys: Keyring, origin: str, clock: Clock) -> None:
        self._database, self._keys, self._origin, self._clock = database, keys, origin, clock
        self._guard = threading.Lock()
        self._closing = threading.Event()
        self._thread: threading.Thread | None = None
        self._rounds_left = 0
        self._has_written = False

    @property
    def signer(self) -> CheckpointSigner:
        return CheckpointSigner(self._keys.current(), self._origin)

    def wake(self) -> None:
        with self._guard:
            self._rounds_left, self._has_written = _IDLE_ROUNDS, True
            if self._thread is None and not self._closing.is_set():
                thread = threading.Thread(target=self._run, name="router-audit-sealer", daemon=True)
                # No thread starts while the interpreter exits. The record waits for the next sealer.
                with suppress(RuntimeError):
                    thread.start()
                    self._thread = thread

    def seal(self, *, wait: bool = True) -> None:
        """Seal what is committed. Without `wait`, leave it to another sealer that is at work."""
        newest = select(audit_records.c.seq).where(UNSEALED).order_by(audit_records.c.seq.desc()).limit(1)
        with self._database.read() as connection:
            until = connection.scalar(newest)
        done = 0
        while until is not None and done < until:
            if done:
                time.sleep(BATCH_PAUSE_S)
            prepared, last = self._prepare_batch(done)
            if prepared:
                with self._database.write() as connection:
                    if not take_lock(connection, LOCK, wait=wait):
                        return
                    self._seal_batch(connection, prepared)
            done = last or until

    def head(self, connection: Connection) -> Checkpoint:
        """Return the newest checkpoint. Sealing goes on from it, never from a link, so no rewritten chain is signed."""
        row = connection.execute(select(audit_checkpoints).order_by(audit_checkpoints.c.size.desc()).limit(1)).first()
        found = self.signer.stored(row) if row else self.signer.checkpoint(0, chain.START, self._clock.now())
        if found is None or self._keys.current().is_retired(found.key_id):
            raise AuditUnavailable("The newest checkpoint's signature is not valid.", hint="Run `router audit verify`.")
        return found

    def close(self) -> None:
        """Stop the thread and seal what is left, unless this process only read the log."""
        with self._guard:
            self._closing.set()
            thread = self._thread
        if thread:
            thread.join()
        if self._has_written:
            self._seal_or_log(wait=True)

    def _run(self) -> None:
        while not self._closing.wait(_PERIOD_S):
            self._seal_or_log(wait=False)
            with self._guard:
                self._rounds_left -= 1
                if not self._rounds_left:
                    self._thread = None
                    return

    def _seal_or_log(self, *, wait: bool) -> None:
        try:
            self.seal(wait=wait)
        except RouterError as error:
            _log.warning("The newest audit records stay unsealed for now. %s", error)
        except Exception:
            # If the thread died here, `wake` would never start another.
            _log.exception("The newest audit records stay unsealed for now.")

    def _prepare_batch(self, after: int) -> tuple[list[_PreparedRecord], int | None]:
        """Return the next records to seal, and the last `seq` that was looked at."""
        table, key_set = audit_records, self._keys.current()
        waiting = select(table).where(UNSEALED, table.c.seq > after, ~_LINKED).order_by(table.c.seq).limit(_BATCH)
        with self._database.read() as connection:
            batch = connection.execute(waiting).all()
            sizes = select(audit_values.c.record_id, func.length(audit_values.c.ciphertext))
            sizes = sizes.where(audit_values.c.record_id.in_([row.id for row in batch]))
            too_large = {
                name for name, size in connection.execute(sizes).all() if size > search_terms.MOST_INDEXED_BYTES
            }
            values = rows.fetch_values(connection, [row.id for row in batch if row.id not in too_large])
        prepared, last, term_count = [], None, 0
        for row in batch:
            last = row.seq
            # A forged row stays unsealed, for `verify` to name.
            if not rows.is_genuine(key_set, row) or rows.mismatched_column(row, rows.parse_record(row.body)):
                continue
            record = _PreparedRecord(
                seq=row.seq,
                id=row.id,
                at=row.at,
                digest=chain.digest(row.body),
                terms={search_terms.TOO_MANY} if row.id in too_large else self._terms(values.get(row.id)),
                shortened_columns=rows.overlong_columns(row),
            )
            prepared.append(record)
            term_count += len(record.terms)
            if term_count >= _BATCH_TERMS:
                break
        return prepared, last

    def _seal_batch(self, connection: Connection, prepared: list[_PreparedRecord]) -> None:
        """Since the batch was prepared, another sealer may have sealed some of it, or an erasure taken its values."""
        table = audit_records
        has_values = exists().where(audit_values.c.record_id == table.c.id)
        unlinked = select(table.c.seq, has_values).where(table.c.seq.in_([row.seq for row in prepared]), ~_LINKED)
        keeps_values = dict(connection.execute(unlinked).all())
        taken = [record for record in prepared if record.seq in keeps_values]
        for record in taken:
            if record.shortened_columns:
                connection.execute(update(table).where(table.c.seq == record.seq).values(record.shortened_columns))
        if taken:
            self._link(connection, taken)
        indexed = [record for record in taken if keeps_values[record.seq]]
        if found := [{"term": term, "at": row.at, "seq": row.seq} for row in indexed for term in row.terms]:
            _INSERT_TERMS.write(connection, found)

    def _link(self, connection: Connection, taken: list[_PreparedRecord]) -> None:
        signer = CheckpointSigner(self._keys.current(connection), self._origin)
        start = self.head(connection)
        head, links = bytes.fromhex(start.hash), []
        for position, row in enumerate(taken, start.size + 1):
            head = chain.extend(head, row.seq, row.digest)
            links.append({"position": position, "seq": row.seq, "record_id": row.id, "hash": head})
        signed = signer.checkpoint(start.size + len(links), head, self._clock.now())
        stored = {name: getattr(signed, name) for name in ("size", "hash", "key_id", "signature")}
        _INSERT_LINKS.write(connection, links)
        connection.execute(insert(audit_checkpoints), stored | {"at": to_micros(signed.at)})
        sealed = audit_records.c.seq.in_([row.seq for row in taken])
        connection.execute(update(audit_records).where(sealed).values(sealed=True))

    def _terms(self, values: Any) -> set[int]:
        # Damaged values must not stop the chain. `verify` names them.
        with suppress(AuditUnavailable):
            if values is not None:
                opened = rows.decrypt_values(self._keys, values)
                return search_terms.of_values(self._keys.current(), opened, values.key_id)
        return set()
