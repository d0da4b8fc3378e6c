"""Chaining committed records, signing the chain, and indexing both records and values, off the path of a call."""

import logging
import threading
import time
from contextlib import suppress
from typing import Any

from sqlalchemy import Connection, exists, insert, select, update
from sqlalchemy.dialects import postgresql, sqlite

from router.audit import chain, rows, terms
from router.audit.chain import Checkpoint, Signer
from router.audit.keys import Keys
from router.model.clock import Clock, to_micros
from router.model.errors import AuditUnavailable, RouterError
from router.store.database import Database, take_lock
from router.store.statements import Statement
from router.store.tables import UNSEALED, audit_checkpoints, audit_links, audit_records, audit_terms

LOCK = 0x6175646974
"""Held by whoever seals, erases, holds or reconciles, so that none of them overlaps another."""

_BATCH = 200
_BATCH_TERMS = 4000
_PERIOD_S = 1.0
_PAUSE_S = 0.005
_IDLE_ROUNDS = 3
_INSERT_LINKS = Statement(insert(audit_links))
_INSERT_TERMS = Statement(
    sqlite.insert(audit_terms).on_conflict_do_nothing(),
    postgresql=postgresql.insert(audit_terms).on_conflict_do_nothing(),
)
_log = logging.getLogger("router.audit")


class Sealer:
    """Runs in a thread of its own while records are being written."""

    def __init__(self, database: Database, keys: Keys, origin: str, clock: Clock) -> None:
        self._database, self._keys, self._origin, self._clock = database, keys, origin, clock
        self._guard = threading.Lock()
        self._closing = threading.Event()
        self._thread: threading.Thread | None = None
        self._rounds_left = 0
        self._has_written = False

    @property
    def signer(self) -> Signer:
        return Signer(self._keys.current(), self._origin)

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
                # Locks are not fair: without a pause, a backlog would keep calls waiting.
                time.sleep(_PAUSE_S)
            with self._database.write() as connection:
                if not take_lock(connection, LOCK, wait=wait):
                    return
                done = self._seal_batch(connection, done) or until

    def head(self, connection: Connection) -> Checkpoint:
        """Sealing goes on from a signature and never from a link, so that a rewritten chain is not signed."""
        row = connection.execute(select(audit_checkpoints).order_by(audit_checkpoints.c.size.desc()).limit(1)).first()
        found = self.signer.stored(row) if row else self.signer.checkpoint(0, chain.START, self._clock.now())
        if found is None:
            raise AuditUnavailable("The newest checkpoint has a false signature.", hint="Run `router audit verify`.")
        return found

    def close(self) -> None:
        """A process that only read the log leaves it as it was."""
        with self._guard:
            self._closing.set()
            thread = self._thread
        if thread:
            thread.join()
        if self._has_written:
            self._try(wait=True)

    def _run(self) -> None:
        while not self._closing.wait(_PERIOD_S):
            self._try(wait=False)
            with self._guard:
                self._rounds_left -= 1
                if not self._rounds_left:
                    self._thread = None
                    return

    def _try(self, *, wait: bool) -> None:
        try:
            self.seal(wait=wait)
        except RouterError as error:
            _log.warning("The newest audit records stay unsealed for now. %s", error)

    def _seal_batch(self, connection: Connection, after: int) -> int | None:
        """Returns the last `seq` that it dealt with."""
        table, key = audit_records, self._keys.current()
        linked = exists().where(audit_links.c.seq == table.c.seq).label("linked")
        waiting = select(table, linked).where(UNSEALED, table.c.seq > after).order_by(table.c.seq).limit(_BATCH)
        batch = connection.execute(waiting).all()
        values = rows.values_of(connection, [row.id for row in batch])
        taken: list[Any] = []
        found: list[dict[str, int]] = []
        last = None
        for row in batch:
            last = row.seq
            # A forged row stays unsealed, for `verify` to name.
            if not row.linked and rows.is_genuine(key, row) and not rows.disagreement(row, rows.record_of(row.body)):
                taken.append(row)
                found += ({"term": term, "at": row.at, "seq": row.seq} for term in self._terms(values.get(row.id)))
            if len(found) >= _BATCH_TERMS:
                break
        if taken:
            self._link(connection, taken)
        if found:
            _INSERT_TERMS.write(connection, found)
        return last

    def _link(self, connection: Connection, taken: list[Any]) -> None:
        start = self.head(connection)
        head, links = bytes.fromhex(start.hash), []
        for position, row in enumerate(taken, start.size + 1):
            head = chain.extend(head, row.seq, chain.digest(row.body))
            links.append({"position": position, "seq": row.seq, "record_id": row.id, "hash": head})
        signed = self.signer.checkpoint(start.size + len(links), head, self._clock.now())
        stored = {name: getattr(signed, name) for name in ("size", "hash", "key_id", "signature")}
        _INSERT_LINKS.write(connection, links)
        connection.execute(insert(audit_checkpoints), stored | {"at": to_micros(signed.at)})
        sealed = audit_records.c.seq.in_([row.seq for row in taken])
        connection.execute(update(audit_records).where(sealed).values(sealed=True))

    def _terms(self, values: Any) -> set[int]:
        # Damaged values must not stop the chain. `verify` names them.
        with suppress(AuditUnavailable):
            if values is not None:
                return terms.of_values(self._keys.current(), rows.opened(self._keys, values))
        return set()
