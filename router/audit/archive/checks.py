"""Verifying the archive's files, and the stubs and personal values that their records left in the database."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sqlalchemy import Connection, select

from router.audit import feed, rows
from router.audit.archive import files, stubs
from router.audit.archive.files import Archive, ArchiveFile, DamagedFile
from router.audit.chain import Checkpoint, CheckpointSigner
from router.audit.verification import Fault, StoredValues, Verification, checkpoint_mismatch
from router.keyring import Keyring
from router.model.errors import AuditUnavailable
from router.runtime.batches import batches
from router.store.archive_tables import audit_stubs

_PAGE = 500


@dataclass(frozen=True)
class ArchiveVerifier:
    """One walk through the files. The connection must see one snapshot."""

    connection: Connection
    keys: Keyring
    signer: CheckpointSigner
    folder: Path
    kept: Checkpoint | None

    def added_to(self, found: Verification, *, read_all: bool) -> Verification:
        """Add the files to the database's verification: all of them, or those from the kept checkpoint's on."""
        if not found.ok or not found.archived:
            return found
        if not read_all and (self.kept is None or not 0 < self.kept.size <= found.archived):
            return found
        listed = [Archive.of(row) for row in files.listed(self.connection)]
        position = 1 if read_all or self.kept is None else self.kept.size
        if not read_all and self.kept and self._is_signed_end(self.kept):
            return found
        if fault := self._fault_from(listed, position):
            return replace(found, ok=False, fault=fault)
        read = found.archived - min(archive.start for archive in listed if archive.size >= position)
        return replace(found, sealed=found.sealed + read, skipped=found.skipped - read)

    def _is_signed_end(self, kept: Checkpoint) -> bool:
        """The database keeps the checkpoint at the end of each file, so no file is needed to compare with one."""
        return files.signed_hash(self.connection, self.signer, kept.size) == bytes.fromhex(kept.hash)

    def _fault_from(self, listed: Sequence[Archive], position: int) -> Fault | None:
        """Return the first fault in the file that holds this place in the chain, or in a later one."""
        expected = 0
        for archive in listed:
            if archive.start != expected:
                return Fault("removed", f"No archive is listed for record number {expected + 1}.", None, expected + 1)
            if archive.size >= position and (fault := self._in_file(archive)):
                return fault
            expected = archive.size
        return None

    def _in_file(self, archive: Archive) -> Fault | None:
        lines = enumerate(ArchiveFile.of(self.connection, self.signer, self.folder, archive).read(), archive.start + 1)
        first_live = feed.first_position(self.connection) or archive.size + 1
        fault = None
        try:
            # The file is read to its end, since a fault of its own would explain any other.
            for page in batches(lines, _PAGE):
                for position, (_, _, head) in page:
                    if self.kept and self.kept.size == position and self.kept.hash != head.hex():
                        fault = fault or checkpoint_mismatch(position)
                gone = [(position, seq, body) for position, (seq, body, _) in page if position < first_live]
                fault = fault or self._in_database(gone)
        except DamagedFile as error:
            return Fault("changed", str(error), None, archive.start + 1)
        return fault

    def _in_database(self, page: Sequence[tuple[int, int, bytes]]) -> Fault | None:
        try:
            records = [(position, seq, rows.parse_record(body)) for position, seq, body in page]
        except AuditUnavailable:
            return Fault("changed", f"An archived record from number {page[0][0]} on cannot be read.")
        values = StoredValues(self.connection, self.keys, [record.id for _, _, record in records])
        of_page = select(audit_stubs).where(audit_stubs.c.seq.in_([seq for _, seq, _ in page]))
        found = {row.seq: row for row in self.connection.execute(of_page)}
        for position, seq, record in records:
            flaw, _ = values.opened(record)
            if (stub := found.get(seq)) is None:
                is_sound = not stubs.is_needed(record, has_values=record.id in values.rows)
            else:
                is_sound = stubs.is_genuine(self.keys, stub) and stub.id == record.id
            if flaw := flaw or (None if is_sound else "its stub in the database was removed or edited"):
                message = f"Archived record {record.id}, number {position}, was changed: {flaw}."
                return Fault("changed", message, record.id, position)
        return None
