"""Moving the oldest part of the chain to files.

Each file takes three steps, and a run that stopped in any of them is finished by the next:

1. The file is written, flushed and read back. Until it is listed, nothing relies on it.
2. One transaction lists it, and records that in the log.
3. Its records are deleted a batch at a time. Each batch ends at a checkpoint, from which the log verifies.
"""

import hashlib
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, delete, func, insert, select

from router.audit import bundles, feed, holds, rows
from router.audit.archive import files, stubs
from router.audit.archive.files import Archive, ArchiveFile, DamagedFile
from router.audit.archive.needs import Limit
from router.audit.chain import Checkpoint, CheckpointSigner
from router.audit.journal import Journal
from router.audit.records import Event
from router.audit.sealer import BATCH_PAUSE_S, LOCK
from router.audit.verification import Verifier
from router.model.clock import from_micros, to_micros
from router.model.errors import AuditUnavailable, InvalidSettings
from router.runtime.disk import sync_folder
from router.store.archive_tables import audit_archives, audit_stubs
from router.store.audit_tables import audit_checkpoints, audit_links, audit_records, audit_terms, audit_values
from router.store.database import Database, take_lock

FILE_RECORDS = 100_000
_BATCH = 200
_LINKED = audit_links.join(audit_records, audit_links.c.seq == audit_records.c.seq)
_RESTORE = "Nothing more was archived. Keep a copy of the database as it is, then restore it from a backup."


@dataclass(frozen=True)
class Mover:
    """One run of archiving. Only one may be at work at a time."""

    journal: Journal
    database: Database
    signer: CheckpointSigner
    folder: Path
    actor: str | None

    def run(self, limit: Limit) -> Iterator[Archive]:
        """Archive up to the limit, and yield each file once its records have left the database."""
        with self.database.read() as connection:
            earlier = files.listed(connection)
            first = feed.first_position(connection)
        start = earlier[-1].size if earlier else 0
        if first is not None and first <= start:
            self._read_back(unfinished := Archive.of(earlier[-1]))
            self._purge(unfinished)
            yield unfinished
        while start < limit.size:
            archive = self._write(start, limit.size)
            self._list(archive, self._read_back(archive))
            self._purge(archive)
            yield archive
            start = archive.size

    def _write(self, start: int, most: int) -> Archive:
        size = audit_checkpoints.c.size
        with self.database.snapshot() as connection:
            end = connection.scalar(select(func.min(size)).where(size >= min(start + FILE_RECORDS, most))) or most
            if fault := Verifier(connection, self.journal.keys, self.signer).up_to(end):
                raise AuditUnavailable(f"A log with a fault is not archived. {fault.message}", hint=_RESTORE)
            checkpoint = self.signer.stored(connection.execute(select(audit_checkpoints).where(size == end)).one())
            previous = files.signed_hash(connection, self.signer, start)
            assert checkpoint and previous
            times = select(func.min(audit_records.c.at), func.max(audit_records.c.at)).select_from(_LINKED)
            oldest, newest = connection.execute(times.where(audit_links.c.position.between(start + 1, end))).one()
            since, until = from_micros(oldest), from_micros(newest + 1)
            name = f"audit-{self.signer.origin[:8]}-{start + 1:012}-{end:012}-{checkpoint.hash[:8]}.jsonl"
            archive = Archive(file=name, sha256="", records=end - start, size=end, since=since, until=until)
            return replace(archive, sha256=self._save(connection, archive, previous, checkpoint))

    def _save(self, connection: Connection, archive: Archive, previous: bytes, checkpoint: Checkpoint) -> str:
        """Put the file on disk for good, and return its digest."""
        path, partial = self.folder / archive.file, self.folder / f".partial-{self.signer.origin}"
        period = archive.since, archive.until
        try:
            self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            with partial.open("wb") as file:
                bundles.write_part(connection, self.signer, file, (archive.start, previous), checkpoint, period)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
            for folder in (self.folder, self.folder.parent):
                sync_folder(folder)
            with path.open("rb") as written:
                return hashlib.file_digest(written, "sha256").hexdigest()
        except OSError as error:
            hint = "Point `audit.archive_folder` at a folder that can be written to and has free space."
            raise InvalidSettings(f"{path} cannot be written: {error.strerror}.", hint=hint) from None
        finally:
            if os.path.lexists(partial):
                partial.unlink()

    def _read_back(self, archive: Archive) -> tuple[str, str]:
        """Check the file against the chain, and return the lowest and the highest id in it."""
        with self.database.read() as connection:
            file = ArchiveFile.of(connection, self.signer, self.folder, archive)
        ids: list[str] = []
        try:
            for _, body, _ in file.read():
                record = rows.parse_record(body)
                ids += filter(None, (record.id, record.call_id, record.details.get("approval")))
                ids = [min(ids), max(ids)]
        except DamagedFile as error:
            hint = "Its records are still in the database. Put the file back as it was written, and archive again."
            raise AuditUnavailable(str(error), hint=hint) from None
        return ids[0], ids[1]

    def _list(self, archive: Archive, ids: tuple[str, str]) -> None:
        def add(connection: Connection) -> None:
            take_lock(connection, LOCK)
            self._carry_holds(connection, archive)
            event = Event(kind="archive", actor=self.actor, outcome="archived", details=vars(archive))
            row = vars(archive) | {"since": to_micros(archive.since), "until": to_micros(archive.until)}
            row |= {"lowest_id": ids[0], "highest_id": ids[1], "record_id": self.journal.append(connection, event)}
            connection.execute(insert(audit_archives), row)

        self.journal.commit(add)
        self.journal.seal()

    def _carry_holds(self, connection: Connection, archive: Archive) -> None:
        """A hold is in force because the log says so. So record again each one whose record is about to leave."""
        of_holds = select(audit_records.c.body).select_from(_LINKED).where(audit_records.c.kind == "hold")
        leaving = of_holds.where(audit_links.c.position.between(archive.start + 1, archive.size))
        bodies = connection.scalars(rows.sealed_or_not(leaving))
        ids = {rows.parse_record(body).details["hold"] for body in bodies}
        for hold in holds.active_holds(connection, self.journal.keys.current()):
            if hold.id in ids:
                self.journal.append(connection, holds.carried(hold))

    def _purge(self, archive: Archive) -> None:
        while not self.journal.commit(lambda connection: self._purge_batch(connection, archive)):
            time.sleep(BATCH_PAUSE_S)

    def _purge_batch(self, connection: Connection, archive: Archive) -> bool:
        """Replace the oldest records by their stubs, and say whether they were the file's last."""
        take_lock(connection, LOCK)
        position, size = audit_links.c.position, audit_checkpoints.c.size
        wanted = min((feed.first_position(connection) or 0) + _BATCH - 1, archive.size)
        end = connection.scalar(select(func.min(size)).where(size >= wanted)) or archive.size
        batch = connection.execute(select(audit_records).select_from(_LINKED).where(position <= end)).all()
        if made := self._stubs(connection, batch):
            connection.execute(insert(audit_stubs), made)
        seqs = [row.seq for row in batch]
        connection.execute(delete(audit_terms).where(audit_terms.c.seq.in_(seqs)))
        connection.execute(delete(audit_records).where(audit_records.c.seq.in_(seqs)))
        connection.execute(delete(audit_links).where(position <= end))
        connection.execute(delete(audit_checkpoints).where(size > archive.start, size < end))
        return end >= archive.size

    def _stubs(self, connection: Connection, batch: Any) -> list[dict[str, Any]]:
        key_set, ids = self.journal.keys.current(connection), audit_values.c.record_id
        with_values = set(connection.scalars(select(ids).where(ids.in_([row.id for row in batch]))))
        made = []
        for row in batch:
            if not rows.is_genuine(key_set, row):
                raise AuditUnavailable(f"Record {row.id} was changed while it was being archived.", hint=_RESTORE)
            record = rows.parse_record(row.body)
            if stubs.is_needed(record, has_values=record.id in with_values):
                columns = stubs.content(row.seq, record)
                made.append(columns | {"mac": stubs.mac(key_set, columns)})
        return made
